"""Each side of a piece predicts the border of its neighbour.

Every side is turned to face right first, so turning a piece only renames its sides.
"""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.method import EncoderConfig
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import Encoder
from posdiff.nn.hardware import bucketed, full_precision
from posdiff.nn.ragged import constant
from posdiff.puzzle.seams.candidates import SideFeatures, error_codes
from posdiff.puzzle.seams.pairs import SeamPairs
from posdiff.puzzle.seams.strips import DEPTH, GAP_STATISTICS, Strips, buckets, gap_statistics

SIDE_WIDTH = 32
_COUNTS_PER_DOUBLING = 4
_USUAL_LENGTH = 32  # px; errors are scaled to what a side of this length would have
_COLOUR_RANGE = 4  # of `_OPPONENT_COLOURS`, roughly: colours are divided by it, and faint slopes multiplied
_FIT_SCALE, _GAIN_OFFSET = 4, 0.5  # of an untrained side's gain and bias
_PRECISION_GAIN, _PRECISION_START, _PRECISION_LIMITS = 3, -3, (-9, 4)  # in e-folds
_SOLVED_PER_PASS = {"cpu": 2**15, "cuda": 2**21}  # pixels along sides
# Brightness and two colour differences, each in units of what neighbouring pixels differ by.
_OPPONENT_COLOURS = ((5.8, 5.8, 5.8), (23.3, 0.0, -23.3), (13.3, -26.7, 13.3))


class BorderConfig(EncoderConfig):
    kind: Literal["border"] = "border"
    fine_width: int = setting(32, "Channels that read a border at full resolution.", gt=0)
    coarse_width: int = setting(64, "Channels that read it at lower resolution.", gt=0)
    blocks: int = setting(2, "Residual blocks.", ge=0)
    code: int = setting(6, "Numbers predicted per border pixel.", ge=3)
    depth: int = setting(DEPTH, "Lines of pixels read behind each border. Thinner pieces are enlarged.", ge=2)
    longest_side: int = setting(64, "In px. Longer sides are scaled down to it.", ge=DEPTH)
    thumbnail: int | None = setting(
        None, "A second network reads each piece at this size: its content, and what carries over a wide gap.", ge=DEPTH
    )

    reads = ("piece",)

    def build(self, backend: Backend) -> "BorderEncoder":
        return BorderEncoder(self)


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mix(F.silu(self.spread(x)))


class SideEncoder(Encoder):
    """Its features have codes for each side, and a quarter of each vector belongs to each side."""

    def pair_term(self, backend: Backend) -> SeamPairs:
        return SeamPairs(self.width, backend)


class BorderEncoder(SideEncoder):
    width = 4 * SIDE_WIDTH
    calls_vary = True
    replayable = ("_encode",)

    def __init__(self, config: BorderConfig) -> None:
        super().__init__()
        fine, coarse, self.code = config.fine_width, config.coarse_width, config.code
        self.gap = nn.Sequential(nn.Linear(GAP_STATISTICS, 32), nn.GELU(), nn.Linear(32, fine + coarse))
        self.stem = nn.Conv2d(3 * config.depth, fine, (1, 5), padding=(0, 2))
        self.down = nn.Conv2d(fine, coarse, (1, 4), stride=(1, 2), padding=(0, 1))
        self.blocks = nn.Sequential(*(_Block(coarse, 1 + index % 2) for index in range(config.blocks)))
        self.up = nn.Linear(coarse, 2 * fine)
        self.codes = nn.Linear(fine, 3 * config.code)
        self.summary = nn.Sequential(nn.Linear(coarse + 4, SIDE_WIDTH), nn.GELU())
        self.calibrate = nn.Linear(SIDE_WIDTH, 2)
        with torch.no_grad():
            self.codes.weight.mul_(0.1)  # start as a plain colour difference
        self.depth, self.longest_side, self.afar = config.depth, config.longest_side, None
        if config.thumbnail:
            self.afar = BorderEncoder(config.model_copy(update={"longest_side": config.thumbnail, "thumbnail": None}))

    def forward(self, batch: SetBatch) -> SideFeatures:
        near = self._sides(batch)
        if self.afar is None:
            return SideFeatures(*near)
        # Codes side by side add their squared errors.
        vectors, query, key, gain, bias = zip(near, self.afar(batch), strict=True)
        return SideFeatures(_mean(vectors), torch.cat(query, 2), torch.cat(key, 2), _mean(gain), _mean(bias))

    def _sides(self, batch: SetBatch) -> list[Tensor]:
        passes, sides = [], []
        for bucket in buckets(batch, self.depth, self.longest_side):
            with full_precision(batch.device):
                gap = self.gap(gap_statistics(bucket))
            pixels = _SOLVED_PER_PASS.get(batch.device.type, _SOLVED_PER_PASS["cpu"])
            limit = len(gap) if torch.is_grad_enabled() else max(1, pixels // bucket.strips.pixels.shape[1])
            for strips, gaps in zip(bucket.strips.split(limit), gap.split(limit), strict=True):
                passes.append([part[: len(gaps)] for part in self._encode(*_rounded(strips, gaps))])
            sides.append(bucket.sides)
        joined = [_joined(parts) for parts in zip(*passes, strict=True)]
        if (np.diff(order := np.concatenate(sides)) < 0).any():
            places = batch.packing.tensor(np.argsort(order))
            joined = [part.index_select(0, places) for part in joined]
        vectors, *codes = (part.unflatten(0, (-1, 4)) for part in joined)
        return [vectors.flatten(1), *codes]

    def _encode(self, strips: Strips, gap: Tensor) -> list[Tensor]:
        """Each side's summary, query, key, gain and bias."""
        positions = strips.positions()
        share = (positions < strips.lengths)[..., None] / strips.lengths[..., None]
        with full_precision(gap.device):
            colours = strips.pixels @ constant(_OPPONENT_COLOURS, gap.device).T
        # The network halves the length, so a side of odd length counts one repeated pixel as its own.
        codes, overall = self._read(colours, gap, positions & ~1 < strips.lengths, strips.ragged)
        with full_precision(gap.device):
            log_length = (strips.lengths / _USUAL_LENGTH).log()
            summary = self.summary(
                torch.cat([overall, (colours.mean(2) * share).sum(1) / _COLOUR_RANGE, log_length], 1)
            )
            gain, bias = self.calibrate(summary).unbind(1)
            query, key = self._query_and_key(codes, colours[:, :, 0], share, strips)
            return [summary, query, key, _FIT_SCALE * F.softplus(gain + _GAIN_OFFSET), _FIT_SCALE * (1 + bias)]

    def _read(self, colours: Tensor, gap: Tensor, is_pixel: Tensor, ragged: bool) -> tuple[Tensor, Tensor]:
        """Three codes for each pixel of the border, and features of the whole side. Padding is no pixel."""
        slopes = colours[:, :, :-1] - colours[:, :, 1:]
        slopes = (_COLOUR_RANGE * slopes.abs()).log1p().copysign(slopes)
        # As one-row images with channels last, the layout in which convolutions are fastest.
        lines = torch.cat([colours[:, :, 0] / _COLOUR_RANGE, slopes.flatten(2)], 2)[:, None].permute(0, 3, 1, 2)

        def ended(x: Tensor) -> Tensor:
            """With zeros beyond each side's end, as its convolutions would see if it were alone."""
            return x * is_pixel[:, None, None, :: is_pixel.shape[1] // x.shape[3]] if ragged else x

        fine = self.stem(ended(lines))
        fine_gap, coarse_gap = gap.to(fine.dtype)[:, :, None, None].split([fine.shape[1], self.down.out_channels], 1)
        fine = ended(F.silu(fine + fine_gap))
        coarse = ended(self.down(fine) + coarse_gap)
        for block in self.blocks:
            coarse = ended(block(coarse))
        fine, coarse = (x.permute(0, 2, 3, 1).flatten(1, 2) for x in (fine, coarse))
        codes = self.codes(F.silu(fine + self.up(coarse).view_as(fine))).float()
        return codes, coarse.sum(1, dtype=torch.float32) / is_pixel[:, ::2].sum(1, keepdim=True)

    def _query_and_key(self, codes: Tensor, border: Tensor, share: Tensor, strips: Strips) -> tuple[Tensor, Tensor]:
        shown, expected, log_precision = codes.chunk(3, 2)
        border = F.pad(border, (0, self.code - 3))
        shown, expected = strips.mirrored(border + shown).flatten(1), (border + expected).flatten(1)
        precision = (_PRECISION_GAIN * log_precision + _PRECISION_START).clamp(*_PRECISION_LIMITS).exp()
        return error_codes(expected, shown, (precision * (_USUAL_LENGTH * share)).flatten(1))


def _rounded(strips: Strips, gap: Tensor) -> tuple[Strips, Tensor]:
    """With the first sides again, up to a count that a GPU has met before."""
    if (spare := bucketed(len(gap), gap.device, _COUNTS_PER_DOUBLING) - len(gap)) == 0:
        return strips, gap
    pixels, lengths, gap = (torch.cat([x, x[:spare]]) for x in (strips.pixels, strips.lengths, gap))
    return Strips(pixels, lengths, strips.ragged), gap


def _mean(both: tuple[Tensor, Tensor]) -> Tensor:
    return (both[0] + both[1]) / 2


def _joined(parts: tuple[Tensor, ...]) -> Tensor:
    """Codes of shorter sides get zeros, which add nothing to a product."""
    if len(parts) > 1 and parts[0].dim() == 2:
        widest = max(part.shape[1] for part in parts)
        parts = tuple(F.pad(part, (0, widest - part.shape[1])) if part.shape[1] < widest else part for part in parts)
    return torch.cat(parts) if len(parts) > 1 else parts[0]
