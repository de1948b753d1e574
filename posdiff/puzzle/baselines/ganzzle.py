"""After Ganzzle (Talon, Del Bue and James, 2022): imagine the whole picture, and match the pieces to its cells.

A generator draws the picture at several scales from the mean of the pieces' codes, against a pixel loss and a
discriminator. Cells are cropped from one of its maps. Matching has a contrastive loss, and Hungarian attention: binary
cross-entropy on the Sinkhorn matrix, only where the truth or the present Hungarian solution has an entry.
"""

from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from posdiff.core.assignment import hungarian
from posdiff.core.grid import Grid
from posdiff.core.method import Parts
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch, Truth
from posdiff.nn.trainable import TrainableConfig
from posdiff.puzzle.baselines.matching import Matcher, check_whole, log_sinkhorn, tiles

_SEED_SIDE = 4  # of the generator's first map
_CROP = 2  # a cell is this many samples a side
_TILE = 32  # px a side, of the pieces that the true picture is laid from
_ROUNDS = 20
_SLOPE = 0.2
_SUREST = 1 - 1e-6
_STEEPEST = 20.0


class GanzzleConfig(TrainableConfig):
    kind: Literal["ganzzle"] = "ganzzle"
    width: int = setting(256, "Of the codes that match pieces to cells.", gt=0)
    channels: tuple[int, ...] = setting(
        (256, 256, 128, 64, 32, 16), "Of the generator's maps at 4 px, 8 px, and so on.", min_length=2
    )
    crop_from: int = setting(3, "Which of those maps cells are cropped from; beyond them, the last.", ge=0)
    adversarial: float = setting(1.0, "The weight of that loss against the other three.", ge=0)

    sections = ("encoder",)
    reads = ("piece",)

    def build(self, parts: Parts) -> "Ganzzle":
        return Ganzzle(self, parts)


def _conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(1, outputs), nn.LeakyReLU(_SLOPE))


def _mlp(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.LeakyReLU(_SLOPE), nn.Linear(width, width))


def _cropped(features: Tensor, grid: Grid) -> Tensor:
    """[cells, channels * samples] from one map."""
    samples = F.adaptive_avg_pool2d(features, (_CROP * grid.rows, _CROP * grid.cols))
    return F.pixel_unshuffle(samples, _CROP).flatten(1).T


def _picture(pieces: Tensor, slots: Tensor, grid: Grid, side: int) -> Tensor:
    rows = pieces[slots.argsort()].unflatten(0, grid).permute(2, 0, 3, 1, 4)
    return F.adaptive_avg_pool2d(rows.flatten(3).flatten(1, 2), side)


class Discriminator(nn.Module):
    def __init__(self, channels: tuple[int, ...]) -> None:
        super().__init__()
        falling = channels[::-1]
        self.stages = nn.ModuleList(_conv(3 + a, b) for a, b in zip((0, *falling), falling, strict=False))
        self.judge = nn.Linear(channels[0] * (_SEED_SIDE // 2) ** 2, 1)

    def forward(self, pictures: list[Tensor]) -> Tensor:
        x = pictures[-1][:, :0]
        for stage, picture in zip(self.stages, pictures[::-1], strict=True):
            x = F.avg_pool2d(stage(torch.cat([x, picture], 1)), 2)
        return self.judge(x.flatten(1))[:, 0].float()


class Ganzzle(Matcher):
    def __init__(self, config: GanzzleConfig, parts: Parts) -> None:
        super().__init__()
        self.adversarial, width, channels = config.adversarial, config.width, config.channels
        self.crop_from = min(config.crop_from, len(channels) - 1)
        self.side = _SEED_SIDE * 2 ** (len(channels) - 1)
        self.encoder = parts.encoder.build(parts.backend)
        self.code, self.piece = _mlp(self.encoder.width, width), _mlp(self.encoder.width, width)
        self.seed = nn.Linear(width, channels[0] * _SEED_SIDE**2)
        self.stages = nn.ModuleList(_conv(a, b) for a, b in zip((channels[0], *channels), channels, strict=False))
        self.colour = nn.ModuleList(nn.Conv2d(count, 3, 1) for count in channels)
        self.cell = _mlp(channels[self.crop_from] * _CROP**2, width)
        self.discriminator = Discriminator(channels)

    def _imagine(self, batch: SetBatch) -> tuple[list[Tensor], list[Tensor]]:
        """The picture at each scale, and each set's [pieces, cells] logits."""
        check_whole(batch)
        packing, vectors = batch.packing, self.encoder(batch).vectors
        maps = [self.seed(packing.mean(self.code(vectors).float())).unflatten(1, (-1, _SEED_SIDE, _SEED_SIDE))]
        for index, stage in enumerate(self.stages):
            maps.append(stage(F.interpolate(maps[-1], scale_factor=2) if index else maps[-1]))
        crops = [
            _cropped(features, one.grid) for features, one in zip(maps[1 + self.crop_from], batch.sets, strict=True)
        ]
        pairs = zip(packing.split(self.piece(vectors)), packing.split(self.cell(torch.cat(crops))), strict=True)
        pictures = [colour(features).float() for colour, features in zip(self.colour, maps[1:], strict=True)]
        return pictures, [(pieces @ cells.T).float() / pieces.shape[1] ** 0.5 for pieces, cells in pairs]

    def chances(self, batch: SetBatch) -> list[Tensor]:
        return [log_sinkhorn(logits, _ROUNDS).exp() for logits in self._imagine(batch)[1]]

    def forward(self, batch: SetBatch, truth: Truth) -> Tensor:
        pieces, slots = batch.packing.split(tiles(batch, _TILE)), batch.packing.split(truth.slots)
        drawn, logits = self._imagine(batch)
        grids = [one.grid for one in batch.sets]
        whole = list(map(partial(_picture, side=self.side), pieces, slots, grids))
        real = [F.adaptive_avg_pool2d(torch.stack(whole), picture.shape[2]) for picture in drawn]
        pixels = torch.stack([F.mse_loss(*both) for both in zip(drawn, real, strict=True)]).mean()
        matching = torch.stack([_matching_loss(*both) for both in zip(logits, slots, strict=True)]).sum()
        return matching + batch.packing.total * (pixels + self.adversarial * self._contest(drawn, real))

    def _contest(self, drawn: list[Tensor], real: list[Tensor]) -> Tensor:
        """The discriminator's loss, whose backward pass gives the generator the gradient of its own.

        For a verdict d on a drawing, those are softplus(d) and softplus(-d), whose slopes have the ratio -exp(-d).
        """
        shown = [picture.view_as(picture) for picture in drawn]
        on_drawn, on_real = self.discriminator([torch.cat(both) for both in zip(shown, real, strict=True)]).chunk(2)
        ratio = -torch.exp(-on_drawn.detach().clamp(min=-_STEEPEST))[:, None, None, None]
        for picture in shown:
            if picture.requires_grad:
                picture.register_hook(ratio.mul)
        return (F.softplus(on_drawn) + F.softplus(-on_real)).mean()


def _matching_loss(logits: Tensor, slots: Tensor) -> Tensor:
    log_chances, rows = log_sinkhorn(logits, _ROUNDS), torch.arange(len(slots), device=slots.device)
    found = torch.from_numpy(hungarian(log_chances.exp().nan_to_num().numpy(force=True))).to(slots.device)
    wrongly_chosen = torch.log1p(-log_chances[rows, found].exp().clamp(max=_SUREST)) * (found != slots)
    return F.cross_entropy(logits, slots, reduction="sum") - (log_chances[rows, slots] + wrongly_chosen).sum()
