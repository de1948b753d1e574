"""The forward process, positions and the sampler."""
