"""From elements to features."""
