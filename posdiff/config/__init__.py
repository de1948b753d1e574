"""What a run and a model are made of, and how that is read from YAML."""
