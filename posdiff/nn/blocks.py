"""Small layers that encoders and denoisers share."""

import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.nn import ops
from posdiff.nn.ragged import Packing

HEAD_SIZE = 32


class Standardise(nn.BatchNorm1d):
    """For frozen features, whose constant part would otherwise drown what differs between elements."""

    def __init__(self, width: int) -> None:
        super().__init__(width, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        learning = self.training and len(x) > 1
        return F.batch_norm(x, self.running_mean, self.running_var, training=learning, eps=1e-4)


class SetBlock(nn.Module):
    def __init__(self, width: int, heads: int, mlp_width: int, dropout: float, backend: Backend) -> None:
        super().__init__()
        if width % heads:
            raise InputError(f"a width of {width} cannot be divided among {heads} heads")
        self.heads, self.backend = heads, backend
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Dropout(dropout))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, mlp_width),
            nn.GELU(),
            nn.Linear(mlp_width, width),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        q, k, v = self.project(x).view(len(x), 3, self.heads, -1).unbind(1)
        x = x + self.merge(ops.attend(q, k, v, packing, self.backend).flatten(1))
        return x + self.mlp(x)


class SetTransformer(nn.Module):
    def __init__(
        self, width: int, layers: int, backend: Backend, dropout: float = 0.0, heads: int = 0, mlp_width: int = 0
    ) -> None:
        super().__init__()
        heads, mlp_width = heads or width // HEAD_SIZE, mlp_width or 2 * width
        self.blocks = nn.ModuleList(SetBlock(width, heads, mlp_width, dropout, backend) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        for block in self.blocks:
            x = block(x, packing)
        return self.norm(x)
