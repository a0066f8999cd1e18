"""Asks the cluster for what the rules need."""
