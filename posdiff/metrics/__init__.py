"""Scores of one solution, and their means with intervals."""
