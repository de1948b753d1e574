"""Orders the strips of a shredded page. They slide against each other, so a join is scored over all its shifts:

    fit[i, j, t, d] = sum over the rows y of stretch t of right[i, y] . left[j, y + d]
    score[i, j]     = log sum over paths d(t), which change by at most one, of exp sum_t fit[i, j, t, d(t)]

Stretches add their evidence, so a network that trained on short strips serves long ones.
"""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.method import Parts
from posdiff.core.paths import best_path
from posdiff.core.section import setting
from posdiff.core.sets import ElementSet, Solution
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.ragged import to_device
from posdiff.nn.trainable import Trainable, TrainableConfig

PAGE_LENGTH = 1750  # px: A4 at 150 dpi. Longer strips are scaled down to it.
_DEPTH, _STRIDE = 20, 2  # px that are read behind an edge; and between two codes
_STRETCH, _SHIFTS = 32, 12  # codes; each way
_LOG_SLIP = -2.0  # the log chance that the shift changes from one stretch to the next
_PAPER = 0.9  # the quantile of brightness
_INK, _LEAST_INK = 0.35, 4e-4  # of the paper's brightness; the share of a strip that is not blank
_EDGE, _INK_WEIGHT = 12, 1.0  # px; for each e-fold of their ink
_SINKHORN_ROUNDS, _TEMPERATURE = 50, 2.0
_SHARPNESS = 3.0  # of the scores that give the confidence


class ShredsConfig(TrainableConfig):
    kind: Literal["shreds"] = "shreds"
    width: int = setting(64, "Channels along an edge.", gt=0, multiple_of=4)

    reads = ("piece",)

    def build(self, parts: Parts) -> "Shreds":
        return Shreds(self)


class _Edge(nn.Module):
    """From ink [strips, rows, _DEPTH] to codes [strips, channels, rows / _STRIDE]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.across = nn.Sequential(
            nn.Conv2d(1, width // 4, 5, (1, 2), 2), nn.SiLU(),
            nn.Conv2d(width // 4, width // 2, 3, _STRIDE, 1), nn.SiLU(),
            nn.Conv2d(width // 2, width, (5, _DEPTH // 4), padding=(2, 0)),
        )  # fmt: skip
        self.along = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Conv2d(width, width, (3, 1), padding=(step, 0), dilation=(step, 1)))
            for step in (1, 2, 4)
        )
        self.code = nn.Conv2d(width, width // 2, 1)

    def forward(self, ink: Tensor) -> Tensor:
        x = self.across(ink[..., None].permute(0, 3, 1, 2))
        for block in self.along:
            x = x + block(x)
        return self.code(x)[..., 0].float()


class Shreds(Trainable):
    def __init__(self, config: ShredsConfig) -> None:
        super().__init__()
        self.right, self.left = _Edge(config.width), _Edge(config.width)

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        """The cross-entropy of each strip's neighbour on either side."""
        losses = []
        for given, slots in zip(batch.sets, batch.packing.split(truth.slots), strict=True):
            order = slots.argsort()
            scores = self.scores(_ink(given, self.device))[order][:, order]
            losses += [-scores.log_softmax(axis).diagonal(1).sum() / 2 for axis in (0, 1)]
        return torch.stack(losses).sum()

    def scores(self, ink: Tensor) -> Tensor:
        ink = F.pad(ink, (0, 0, 0, -ink.shape[1] % (_STRIDE * _STRETCH)))
        right, left = (
            self.right(F.pad(ink, (_DEPTH, 0))[..., -_DEPTH:]),
            self.left(F.pad(ink, (0, _DEPTH))[..., :_DEPTH]),
        )
        shifted = F.pad(left, (_SHIFTS, _SHIFTS), "replicate").unfold(2, _STRETCH + 2 * _SHIFTS, _STRETCH)
        paths = right.new_full((len(ink), len(ink), 2 * _SHIFTS + 1), -np.log(2 * _SHIFTS + 1))
        for ours, theirs in zip(right.split(_STRETCH, 2), shifted.unbind(2), strict=True):
            slipped = F.pad(paths + _LOG_SLIP, (1, 1), value=-torch.inf)
            paths = torch.stack([paths, slipped[..., :-2], slipped[..., 2:]]).logsumexp(0) - np.log1p(
                2 * np.exp(_LOG_SLIP)
            )
            paths = paths + torch.einsum("icy,jcdy->ijd", ours, theirs.unfold(2, _STRETCH, 1)).float() / _STRETCH**0.5
        return paths.logsumexp(2).masked_fill(torch.eye(len(ink), dtype=torch.bool, device=ink.device), -1e4)

    @torch.no_grad()
    def solve(self, batch: SetBatch, orders: int = 0) -> list[Solution]:
        return [self._solve(given) for given in batch.sets]

    def _solve(self, given: ElementSet) -> Solution:
        """No join tells where a blank strip belongs, so those are shared between the margins."""
        if given.grid != (1, len(given)) or given.pins or given.rotation:
            raise InputError(f"this model orders upright strips on a 1x{len(given)} grid, and takes no pins")
        ink = _ink(given, self.device)
        is_blank = (_ink_share(ink) < _LEAST_INK).numpy()
        inked, blank, confidence = np.flatnonzero(~is_blank), np.flatnonzero(is_blank), np.ones(len(given))
        if len(inked) > 1 and ink.shape[2] > 2:
            ink = ink[to_device(inked, self.device)]
            # Scores say who goes best with whom, but not where the page ends: that is where the edges have least ink.
            right, left = ((_ink_share(edge) + _LEAST_INK).log() for edge in (ink[..., -_EDGE:], ink[..., :_EDGE]))
            scores = _log_chances(self.scores(ink).cpu().double() / _TEMPERATURE)
            scores += _INK_WEIGHT * ((right - right.min())[:, None] + (left - left.min()))
            path = best_path(scores.numpy())
            with_ends = F.pad(scores, (0, 1, 0, 1))
            with_ends[-1, -1] = -torch.inf
            joins = _log_chances(_SHARPNESS * with_ends).exp()[path[:-1], path[1:]].numpy()
            inked = inked[path]
            confidence[:] = joins.prod()  # one wrong join moves most strips
        return Solution.upright(np.r_[blank[: len(blank) // 2], inked, blank[len(blank) // 2 :]].argsort(), confidence)


def _ink(given: ElementSet, device: torch.device) -> Tensor:
    """[strips, rows, columns]: 0 for paper, and 1 for black."""
    grey = torch.stack([torch.from_numpy(strip.mean(2, dtype=np.float32)) for strip in given.elements])
    if (scale := PAGE_LENGTH / grey.shape[1]) < 1:
        grey = F.interpolate(grey[None], (PAGE_LENGTH, max(1, round(scale * grey.shape[2]))), mode="area")[0]
    return to_device(1 - grey / max(np.quantile(grey[:, ::8].numpy(), _PAPER), 1), device)


def _ink_share(ink: Tensor) -> Tensor:
    """On the host. The outermost pixels may be shadow."""
    return (ink[..., 1:-1] > _INK).float().mean((1, 2)).cpu()


def _log_chances(logits: Tensor) -> Tensor:
    for _ in range(_SINKHORN_ROUNDS):
        logits = logits.log_softmax(0).log_softmax(1)
    return logits
