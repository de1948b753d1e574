"""Users' files in, shards out, and shards back in."""
