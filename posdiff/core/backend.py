"""The ways in which a network can be run."""

from typing import Literal

# "pyg" replaces whole layers of the published denoiser, and leaves the rest to PyTorch.
Backend = Literal["auto", "triton", "torch", "pyg"]
