"""The kernels as the rest of posdiff sees them. This is the only place that picks a backend."""

from posdiff.ops.backends import Backend, adapt_backbone, attend, chosen_backend, ddim_step

__all__ = ["Backend", "adapt_backbone", "attend", "chosen_backend", "ddim_step"]
