"""Images, text, shards and tensor files."""
