"""Matrix products in fp32 on a CPU. torch gives them to MKL, which on AMD's processors has half of oneDNN's speed."""

import torch
from torch import Tensor

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a b^T + bias, with no gradients."""
    if HAS_ONEDNN:
        return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")
    return torch.nn.functional.linear(a, b, bias)
