"""Packed batches, and the layers, operations and backbones that work on them."""
