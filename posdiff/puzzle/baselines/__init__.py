"""The rivals of our puzzle solver."""
