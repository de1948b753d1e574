"""timm networks: trained on whole feature maps, or frozen and pooled."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.method import EncoderConfig, Frozen
from posdiff.core.section import setting
from posdiff.nn.batch import SetBatch
from posdiff.nn.encoder import DeviceMarker, Encoder, Features
from posdiff.nn.hardware import full_precision
from posdiff.nn.ops import native
from posdiff.nn.pretrained import LOCAL_ENCODER, cache_key, fetching
from posdiff.nn.ragged import constant, to_device

_IMAGES_PER_PASS = 64
_WAY_OUT = LOCAL_ENCODER.replace("FOLDER", "local-dir:FOLDER")


class TimmConfig(EncoderConfig):
    kind: Literal["timm"] = "timm"
    model: str = setting("efficientnet_b0", "A timm name, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`.")
    revision: str | None = setting(None, "On the Hub. Training pins that of a frozen network.")
    pretrained: bool = setting(True, "Start from its published weights.")
    size: int = setting(32, "Images are resized to size x size px.", ge=8)
    strides: tuple[int, ...] = setting((8, 16), "The stages whose feature maps are flattened.", min_length=1)
    frozen: bool = setting(False, "Do not train it, and use its pooled last layer in place of `strides`.")

    reads = ("piece", "image")

    def build(self, backend: Backend) -> Encoder:
        if self.frozen and not self.pretrained:
            raise InputError("a frozen image encoder must be pretrained: random weights are not saved")
        return FrozenImageEncoder(self) if self.frozen else StageEncoder(self, backend)

    def create(self, pretrained: bool) -> Any:
        import timm

        with fetching(self.model, _WAY_OUT):
            repository = self._repository() if self.revision and pretrained else None
            overlay: dict[str, Any] = {"hf_hub_id": f"{repository}@{self.revision}"} if repository else {}
            if self.frozen:  # a Transformer's position embedding is resampled to it
                overlay["input_size"] = (3, self.size, self.size)
            return timm.create_model(self.model, pretrained, num_classes=0, pretrained_cfg_overlay=overlay)

    def on_a_blank(self, network: Any, read: Callable[[Tensor], Tensor]) -> Tensor:
        """What `read` makes of one image. Many Transformers take only the size that they were trained at."""
        try:
            with torch.no_grad():
                return read(torch.zeros(1, 3, self.size, self.size))
        except (AssertionError, RuntimeError) as error:
            usual = network.pretrained_cfg["input_size"][-1]
            raise InputError(f"'{self.model}' cannot read images of {self.size} px; set its size={usual}") from error

    def _repository(self) -> str | None:
        import timm

        source, name = timm.models.parse_model_name(self.model)
        if source:
            return name if source == "hf-hub" and "@" not in name else None
        return getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)

    def with_revisions(self) -> Self:
        """Frozen weights are in no model file, so it must say exactly which they were."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        with fetching(self.model, _WAY_OUT):
            if not self.frozen or not (repository := self._repository()):
                return self
            try:
                file = hf_hub_download(repository, "model.safetensors", revision=self.revision)
            except RemoteEntryNotFoundError:
                file = hf_hub_download(repository, "config.json", revision=self.revision)
        return self.model_copy(update={"revision": Path(file).parent.name})


def resized(sets: Sequence[Any], size: int, device: torch.device) -> Tensor:
    """The images of these sets as [total, 3, size, size], from 0 to 255."""
    parts = [stack.permute(0, 3, 1, 2).float() for stack in _stacks(sets, device)]
    parts = [
        x if x.shape[2:] == (size, size) else F.interpolate(x, size, mode="bilinear", antialias=True) for x in parts
    ]
    return torch.cat(parts)


def normalised(images: Tensor, network: Any) -> Tensor:
    mean, spread = (
        constant(tuple(network.pretrained_cfg[name]), images.device)[:, None, None] for name in ("mean", "std")
    )
    return images.div_(255).sub_(mean).div_(spread).contiguous(memory_format=torch.channels_last)


def _stacks(sets: Sequence[Any], device: torch.device) -> list[Tensor]:
    """The images of these sets in turn, with one stack for each run of one size."""
    parts = [part for one in sets for part in ([one] if isinstance(one, np.ndarray) else map(_stack_of_one, one))]
    return [to_device(np.concatenate(list(same)), device) for _, same in groupby(parts, lambda part: part.shape[1:])]


def _stack_of_one(image: Any) -> NDArray[np.uint8]:
    return np.asarray(image)[None]


class StageEncoder(Encoder):
    def __init__(self, config: TimmConfig, backend: Backend) -> None:
        super().__init__()
        self.config = config
        network = config.create(pretrained=False)
        by_stride = {stage["reduction"]: index for index, stage in enumerate(getattr(network, "feature_info", []))}
        if not hasattr(network, "prune_intermediate_layers") or not set(config.strides) <= set(by_stride):
            raise InputError(f"'{config.model}' has stages of stride {sorted(by_stride)}, not {list(config.strides)}")
        self.stages = [by_stride[stride] for stride in config.strides]
        self.network = self._cut(network)
        self.depthwise = any(getattr(layer, "groups", 1) > 1 for layer in self.network.modules())
        if backend == "auto" and native.BUILT:
            from posdiff.nn.ops.native_layers import with_native_layers

            with_native_layers(self.network)
        self.width = config.on_a_blank(self.network.eval(), self._maps).shape[1]
        self.network.train()

    def _cut(self, network: Any) -> Any:
        """Later stages would cost time, and ZeRO aborts on parameters that get no gradient."""
        network.prune_intermediate_layers(self.stages, prune_norm=True, prune_head=True)
        return network

    def _maps(self, images: Tensor) -> Tensor:
        maps = self.network.forward_intermediates(images, self.stages, stop_early=True, intermediates_only=True)
        return torch.cat([stage.flatten(1) for stage in maps], 1)

    def load_pretrained(self) -> None:
        if self.config.pretrained:
            self.network.load_state_dict(self._cut(self.config.create(pretrained=True)).state_dict())

    def forward(self, batch: SetBatch) -> Features:
        images = resized([one.elements for one in batch.sets], self.config.size, batch.device)
        # On a CPU, depthwise convolutions train several times slower in bf16 than in fp32.
        with full_precision(batch.device) if self.depthwise and batch.device.type == "cpu" else nullcontext():
            return Features(self._maps(normalised(images, self.network)))


class FrozenImageEncoder(Encoder):
    def __init__(self, config: TimmConfig) -> None:
        super().__init__()
        self.config = config
        self._network = (config.create(pretrained=True).eval().requires_grad_(False),)  # a tuple hides it from saving
        self.marker = DeviceMarker()
        self.width = config.on_a_blank(self._network[0], self._network[0]).shape[1]
        self.norm = nn.LayerNorm(self.width, elementwise_affine=False)

    @cached_property
    def _frozen(self) -> Frozen:
        weights = hashlib.sha256()
        for tensor in self._network[0].state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy())
        return Frozen(cache_key(self.config.model, weights.hexdigest(), self.config.size), self._pool)

    @torch.no_grad()
    def _pool(self, images: Sequence[Any]) -> list[Tensor]:
        """An image that is missing gets zeros."""
        device, present = self.marker.device, [image for image in images if image is not None]
        network = self._network[0].to(device, memory_format=torch.channels_last)
        pooled: list[Tensor] = []
        with full_precision(device):
            for start in range(0, len(present), _IMAGES_PER_PASS):
                some = resized([present[start : start + _IMAGES_PER_PASS]], self.config.size, device)
                pooled += network(normalised(some, network)).cpu().split(1)
        found = iter(pooled)
        return [torch.zeros(1, self.width) if image is None else next(found) for image in images]

    def frozen(self) -> list[Frozen]:
        return [self._frozen]

    def forward(self, batch: SetBatch) -> Features:
        return Features(self.norm(to_device(torch.cat(batch.features(*self._frozen)), batch.device)))
