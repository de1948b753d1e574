"""Each side of a piece predicts the border of its neighbour.

Every side is turned to face right first, so turning a piece only renames its sides.
"""

from itertools import groupby
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from posdiff import ops
from posdiff.encoders.base import Encoder, EncoderConfig
from posdiff.features import Features
from posdiff.hardware import full_precision
from posdiff.packing import to_device
from posdiff.sets import SetBatch

DEPTH = 8  # lines of pixels read behind each border
LONGEST_SIDE = 64  # larger pieces are scaled down to this
SIDE_WIDTH = 32
_GAP_PROBES = 256
_GAP_STATISTICS = 7
_PIECES_PER_PASS = 512
# Brightness and two colour differences, each in units of what neighbouring pixels differ by.
_OPPONENT_COLOURS = [[5.8, 5.8, 5.8], [23.3, 0.0, -23.3], [13.3, -26.7, 13.3]]


class BorderConfig(EncoderConfig):
    kind: Literal["border"] = "border"
    fine_width: int = Field(32, gt=0)
    coarse_width: int = Field(64, gt=0)
    blocks: int = Field(2, ge=0)
    code: int = Field(6, ge=3)  # numbers predicted per border pixel

    reads = ("piece",)

    def build(self, backend: ops.Backend) -> "BorderEncoder":
        return BorderEncoder(self)


def _strips(pieces: Tensor, sides: tuple[int, ...]) -> Tensor:
    """[pieces, sides, length, DEPTH, 3]: from the border inwards, running clockwise."""
    cuts = {
        0: lambda: pieces[:, :, -DEPTH:].flip(2),
        1: lambda: pieces[:, -DEPTH:].flip(1, 2).transpose(1, 2),
        2: lambda: pieces[:, :, :DEPTH].flip(1),
        3: lambda: pieces[:, :DEPTH].transpose(1, 2),
    }
    strips = torch.stack([cuts[side]() for side in sides], 1).float() / 255 - 0.45
    if strips.shape[3] < DEPTH:
        strips = torch.cat([strips, strips[:, :, :, -1:].expand(-1, -1, -1, DEPTH - strips.shape[3], -1)], 3)
    return strips


def _gap_statistics(strips: Tensor) -> Tensor:
    """[sets, _GAP_STATISTICS] from strips [sets, sides, ...]: how worn and how noisy a puzzle is.

    No one piece shows that its border was cut away. But then even the best mate of a side differs
    from it as much as lines deep inside the piece do.
    """
    border = strips[:, :, :, 0].flatten(2)
    mates = strips[:, :, :, 0].flip(2).flatten(2)
    stride = -(-border.shape[1] // (4 * _GAP_PROBES)) | 1  # odd, so that all directions are probed
    probes, inner = border[:, ::stride], strips[:, ::stride]
    best = torch.cdist(probes, mates).amin(2)
    inside = [(inner[:, :, :, depth].flatten(2) - probes).norm(dim=2) for depth in (1, 2, 4)]
    floor = 0.004 * border.shape[2] ** 0.5
    ratios = torch.stack([(best + floor) / (distance + floor) for distance in inside], 1).log()
    roughness = (inside[0] / floor + 1).log().mean(1, keepdim=True) - 2
    return torch.cat([3 * ratios.mean(2), 3 * ratios.clamp(min=0).mean(2), roughness], 1)


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(F.silu(self.spread(x)))


class BorderEncoder(Encoder):
    width = 4 * SIDE_WIDTH
    calls_vary = True

    def __init__(self, config: BorderConfig) -> None:
        super().__init__()
        fine, coarse, self.code = config.fine_width, config.coarse_width, config.code
        self.gap = nn.Sequential(nn.Linear(_GAP_STATISTICS, 32), nn.GELU(), nn.Linear(32, fine + coarse))
        self.stem = nn.Conv2d(3 * DEPTH, fine, (1, 5), padding=(0, 2))
        self.down = nn.Conv2d(fine, coarse, (1, 4), stride=(1, 2), padding=(0, 1))
        self.blocks = nn.Sequential(*(_Block(coarse, 1 + index % 2) for index in range(config.blocks)))
        self.up = nn.Linear(coarse, 2 * fine)
        self.codes = nn.Linear(fine, 3 * config.code)
        self.summary = nn.Sequential(nn.Linear(coarse + 4, SIDE_WIDTH), nn.GELU())
        self.calibrate = nn.Linear(SIDE_WIDTH, 2)
        with torch.no_grad():
            self.codes.weight.mul_(0.1)  # start as a plain colour difference

    def forward(self, batch: SetBatch) -> Features:
        runs = []
        for _, same in groupby(batch.sets, key=lambda one: np.shape(one.elements)):
            pieces = to_device(np.stack([one.elements for one in same]), batch.device)
            runs.append(self._encode_run(pieces))
        vectors, *codes = _join(runs, dim=0)
        return Features(vectors.flatten(1), *codes)

    def _encode_run(self, pieces: Tensor) -> list[Tensor]:
        sets, pieces = len(pieces), _scaled_down(pieces.flatten(0, 1))
        if pieces.shape[1] == pieces.shape[2]:
            return self._encode_sides(_strips(pieces, (0, 1, 2, 3)), sets)
        halves = [self._encode_sides(_strips(pieces, sides), sets) for sides in ((0, 2), (1, 3))]
        return [torch.stack([part[:, side] for side in (0, 2, 1, 3)], 1) for part in _join(halves, dim=1)]

    def _encode_sides(self, strips: Tensor, sets: int) -> list[Tensor]:
        with full_precision(strips.device):
            gap = self.gap(_gap_statistics(strips.view(sets, -1, *strips.shape[2:])))
        gap = gap[:, None].expand(-1, len(strips) // sets * strips.shape[1], -1).flatten(0, 1)
        limit = 4 * _PIECES_PER_PASS if not torch.is_grad_enabled() else len(gap)
        passes = [self._encode(*part) for part in zip(strips.flatten(0, 1).split(limit), gap.split(limit), strict=True)]
        return [part.unflatten(0, strips.shape[:2]) for part in _join(passes, dim=0)]

    def _encode(self, strips: Tensor, gap: Tensor) -> list[Tensor]:
        count, length = strips.shape[:2]
        with full_precision(strips.device):
            colours = strips @ to_device(_OPPONENT_COLOURS, strips.device).T
        slopes = colours[:, :, :-1] - colours[:, :, 1:]
        slopes = (1 + 4 * slopes.abs()).log().copysign(slopes)
        lines = torch.cat([colours[:, :, 0] / 4, slopes.flatten(2)], 2)
        lines = torch.cat([lines, lines[:, -1:]], 1) if length % 2 else lines

        # As one-row images with channels last, the layout in which convolutions are fastest.
        fine = self.stem(lines[:, None].permute(0, 3, 1, 2))
        fine_gap, coarse_gap = gap.to(fine.dtype)[:, :, None, None].tensor_split([fine.shape[1]], 1)
        fine = F.silu(fine + fine_gap)
        coarse = self.blocks(self.down(fine) + coarse_gap).permute(0, 2, 3, 1).flatten(1, 2)
        hidden = F.silu(fine.permute(0, 2, 3, 1).flatten(1, 2) + self.up(coarse).view(count, -1, fine.shape[1]))
        shown, expected, log_precision = self.codes(hidden)[:, :length].float().chunk(3, 2)

        with full_precision(strips.device):
            border = F.pad(colours[:, :, 0], (0, self.code - 3))
            shown, expected = (border + shown).flip(1).flatten(1), (border + expected).flatten(1)
            weight = (3 * log_precision - 3).clamp(-9, 4).exp().flatten(1) * (32 / length)
            # sum(weight * (expected - shown) ** 2) for every pair is then one matrix product.
            weighted = weight * expected
            query = torch.cat([(weighted * expected).sum(1, keepdim=True), weight, -2 * weighted], 1)
            key = torch.cat([shown.new_ones(count, 1), shown**2, shown], 1)
            scale = strips.new_full((count, 1), np.log(length / 32))
            summary = self.summary(torch.cat([coarse.mean(1).float(), colours.mean((1, 2)) / 4, scale], 1))
            gain, bias = self.calibrate(summary).unbind(1)
            return [summary, query, key, 4 * F.softplus(gain + 0.5), 4 * (1 + bias)]


def _scaled_down(pieces: Tensor) -> Tensor:
    if max(pieces.shape[1:3]) <= LONGEST_SIDE:
        return pieces
    size = [min(side, LONGEST_SIDE) for side in pieces.shape[1:3]]
    parts = [F.interpolate(part.permute(0, 3, 1, 2).float(), size, mode="area") for part in pieces.split(16)]
    return torch.cat(parts).permute(0, 2, 3, 1)


def _join(groups: list[list[Tensor]], dim: int) -> list[Tensor]:
    """Concatenates matching tensors. Codes of shorter sides get zeros, which add nothing to a product."""
    if len(groups) == 1:
        return groups[0]
    joined = []
    for parts in zip(*groups, strict=True):
        if parts[0].dim() == 3:
            longest = max(part.shape[2] for part in parts)
            parts = tuple(F.pad(part, (0, longest - part.shape[2])) for part in parts)
        joined.append(torch.cat(parts, dim))
    return joined
