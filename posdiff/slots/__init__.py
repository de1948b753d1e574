"""Slot diffusion asks which element fills which slot. Its noise is forgetting. Read `network` first.

    board (and its indices) -> pairs -> network -> belief

`noise` makes the states that the network trains on, and `sampler` those that it solves through. `method` joins them,
at one of the `sizes`, and `solutions` reads the last belief.

Shapes: B sets, padded to the largest; S slots; E elements, as many as the slots; D directions; W the network's width.
"""
