"""Kinds of set: how to get one from a record, and how to score its solution."""
