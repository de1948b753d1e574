"""Orders by how likely a causal language model finds the whole text: prefixes -> search -> method."""
