"""Each shared kernel beside its PyTorch twin."""

from posdiff.nn.ops.attention import attend, chosen_backend
from posdiff.nn.ops.ddim import ddim_step
from posdiff.nn.ops.norm import add_and_norm

__all__ = ["add_and_norm", "attend", "chosen_backend", "ddim_step"]
