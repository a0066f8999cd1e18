"""The way that every change goes: requested, decided, attempted, verified."""
