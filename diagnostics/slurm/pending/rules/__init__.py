"""One rule for each kind of obstacle. Each is a pure function that yields the obstacles it finds."""
