"""Alertmanager, both ways: incidents go out as alerts, and alerts about nodes come in."""
