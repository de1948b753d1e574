"""A simulation of a CUDA device: tensors with CUDA's dispatch keys, whose bytes are in host memory.

So `.is_cuda`, `.numpy()`'s refusal, CUDA's autocast lists and DeepSpeed's CUDA accelerator are the real ones. It says
nothing of cuDNN, cuSOLVER, NCCL, streams, atomics, memory or time. It needs a CUDA build of torch and no GPU, and
cannot be undone: see sitecustomize.py.
"""

from pretend_cuda import runtime, stand_ins
from pretend_cuda.operations import GPU

__all__ = ["GPU", "install"]


def install():
    runtime.install()
    stand_ins.install()
    GPU.__enter__()
