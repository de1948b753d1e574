"""Between a grid's cells and the positions in [-1, 1] that diffuse."""

from typing import Literal, NamedTuple

import torch.nn.functional as F
from torch import Tensor

Spacing = Literal["centres", "linspace"]


class Space(NamedTuple):
    """Cells are [total, 2] (row, column). Positions keep the last `dims` of those, so a text has one."""

    dims: int
    spacing: Spacing

    def cells_per_unit(self, extent: Tensor) -> Tensor:
        span = extent if self.spacing == "centres" else (extent - 1).clamp(min=1)
        return span[:, -self.dims :] / 2

    def to_positions(self, cells: Tensor, extent: Tensor) -> Tensor:
        return (cells - (extent - 1) / 2)[..., -self.dims :] / self.cells_per_unit(extent)

    def to_cells(self, positions: Tensor, extent: Tensor) -> Tensor:
        return F.pad(positions * self.cells_per_unit(extent), (2 - self.dims, 0)) + (extent - 1) / 2
