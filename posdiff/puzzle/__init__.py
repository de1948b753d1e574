"""Jigsaw puzzles."""
