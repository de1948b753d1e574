"""One training loop, on any number of ranks."""
