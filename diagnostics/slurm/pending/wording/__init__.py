"""Turns diagnoses into findings."""
