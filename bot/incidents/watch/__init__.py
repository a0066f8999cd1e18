"""The watcher: what it sees at each poll, which incident that belongs to, and who is paged."""
