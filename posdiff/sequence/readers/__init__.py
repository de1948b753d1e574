"""Users' files of texts and stories."""
