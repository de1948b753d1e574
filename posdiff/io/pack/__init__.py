"""Users' files into shards."""
