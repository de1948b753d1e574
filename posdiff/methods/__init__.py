"""Ways to put a set in order."""
