"""A frozen vision Transformer that reads each piece alone. It knows what carries over a gap too wide for pixels.

Each patch along a side predicts the features of the patch across the seam, as the border encoder does for pixels.
"""

from typing import Self

import torch
from torch import Tensor, nn

from posdiff.core.errors import InputError
from posdiff.core.section import Section, setting
from posdiff.nn.backbones import TimmConfig, normalised, resized
from posdiff.nn.batch import SetBatch
from posdiff.nn.blocks import Standardise
from posdiff.puzzle.seams.candidates import error_codes

SIDE_WIDTH = 64
_HIDDEN, _CODE = 128, 32
_PIECES_PER_PASS = 256
_CHANGE_SCALE = 0.3  # of what is expected across the seam, from what is shown
_PRECISION_START, _PRECISION_LIMITS = -2, (-9, 4)  # in e-folds


class BackboneConfig(Section):
    model: str = setting("vit_small_patch14_dinov2.lvd142m", "A timm name, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`.")
    revision: str | None = setting(None, "On the Hub. Training pins it.")
    size: int = setting(70, "Pieces are resized to size x size px: two or more of its patches.", ge=8)
    layers: int = setting(8, "How many of its layers are run. The last and the middle one are read.", ge=2)

    @property
    def timm(self) -> TimmConfig:
        return TimmConfig(model=self.model, revision=self.revision, size=self.size, frozen=True)

    def with_revisions(self) -> Self:
        return self.model_copy(update={"revision": self.timm.with_revisions().revision})


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        network = config.timm.create(pretrained=True).eval().requires_grad_(False)
        if config.layers > len(network.blocks) or min(network.patch_embed.grid_size) < 2:
            raise InputError(
                f"'{config.model}' has {len(network.blocks)} layers and patches of {network.patch_embed.patch_size[0]} "
                f"px, which do not suit encoder.backbone.layers={config.layers} and size={config.size}"
            )
        self._network = (network,)  # a tuple hides it from saving
        self.size, self.layers, width = config.size, [config.layers // 2 - 1, config.layers - 1], 2 * network.embed_dim
        self.standardise = Standardise(width)
        self.patch, self.whole = nn.Linear(width, _HIDDEN), nn.Linear(width, _HIDDEN)
        self.inner, self.facing = nn.Linear(_HIDDEN, _HIDDEN), nn.Embedding(4, _HIDDEN)
        self.mix = nn.Sequential(nn.GELU(), nn.Linear(_HIDDEN, _HIDDEN))
        self.codes, self.summary = nn.Linear(_HIDDEN, 3 * _CODE), nn.Linear(_HIDDEN, SIDE_WIDTH)
        nn.init.zeros_(self.facing.weight)

    @torch.no_grad()
    def _patches(self, batch: SetBatch) -> Tensor:
        """[total, rows, cols, channels]"""
        network = self._network[0].to(batch.device)
        images = normalised(resized([one.elements for one in batch.sets], self.size, batch.device), network)
        options = {"indices": self.layers, "norm": True, "stop_early": True, "intermediates_only": True}
        maps = [torch.cat(network.forward_intermediates(some, **options), 1) for some in images.split(_PIECES_PER_PASS)]
        return torch.cat(maps).permute(0, 2, 3, 1).float()

    def forward(self, batch: SetBatch) -> tuple[Tensor, ...]:
        """Each side's summary, query and key, as [total, 4, ...]."""
        patches = self._patches(batch)
        patches = self.standardise(patches.flatten(0, 2)).view(patches.shape)
        whole, patches = self.whole(patches.mean((1, 2)))[:, None], self.patch(patches)
        facing_right = torch.stack([patches.rot90(side, (1, 2))[:, :, -2:] for side in range(4)], 1)
        inner, outer = facing_right.unbind(3)
        about_the_side = whole + self.facing(torch.arange(4, device=batch.device))
        outer = outer + self.mix(outer + self.inner(inner) + about_the_side[:, :, None])

        shown, change, log_precision = self.codes(outer).float().flatten(0, 1).chunk(3, 2)
        precision = (log_precision + _PRECISION_START).clamp(*_PRECISION_LIMITS).exp()
        # A mate meets the side from its other end.
        codes = error_codes(*(x.flatten(1) for x in (shown + _CHANGE_SCALE * change, shown.flip(1), precision)))
        return self.summary(outer.mean(2) + whole), *(code.unflatten(0, (-1, 4)) for code in codes)
