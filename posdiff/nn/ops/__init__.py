"""Each shared kernel beside its PyTorch twin."""

from posdiff.nn.ops.attention import attend, chosen_backend
from posdiff.nn.ops.ddim import ddim_step
from posdiff.nn.ops.native import adapt_backbone

__all__ = ["adapt_backbone", "attend", "chosen_backend", "ddim_step"]
