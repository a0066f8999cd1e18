"""Incidents in Slack: their threads, their buttons and their reports."""
