"""Asks the cluster for what the rules need. All of the I/O of why-pending is here."""
