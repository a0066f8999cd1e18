"""The front ends: Slack, the terminal and HTTP."""
