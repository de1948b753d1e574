"""Sentences and stories."""
