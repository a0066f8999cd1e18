"""What the rules work with: the cluster as read, a request placed on it, and what a rule finds."""
