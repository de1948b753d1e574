"""Each kernel beside its PyTorch twin, as the rest of posdiff sees them. Nothing else picks a backend."""

from posdiff.ops.attention import attend, chosen_backend
from posdiff.ops.backends import Backend
from posdiff.ops.candidates import Candidates, seam_candidates
from posdiff.ops.ddim import ddim_step
from posdiff.ops.native import adapt_backbone
from posdiff.ops.sinkhorn import Matching, symmetric_sinkhorn

__all__ = [
    "Backend",
    "Candidates",
    "Matching",
    "adapt_backbone",
    "attend",
    "chosen_backend",
    "ddim_step",
    "seam_candidates",
    "symmetric_sinkhorn",
]
