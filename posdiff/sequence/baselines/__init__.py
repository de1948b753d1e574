"""The rivals of our sequence models."""
