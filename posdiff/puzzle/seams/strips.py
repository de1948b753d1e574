"""The strip of pixels behind each side of each piece, turned so that the side faces right."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from posdiff.core.sets import Ints
from posdiff.nn.batch import SetBatch
from posdiff.nn.hardware import bucketed
from posdiff.nn.ragged import to_device
from posdiff.puzzle.pieces import widened

DEPTH = 8  # lines of pixels read behind each border, by default
GAP_STATISTICS = 7
_LENGTHS_PER_DOUBLING = 2
_GAP_PROBES = 1024
_GAP_DEPTHS = (1, 2, 4)
_LEAST_DIFFERENCE = 0.004  # about one level of 255
_MID_GREY = 0.45


class Strips(NamedTuple):
    """Strips run clockwise along their piece. One that is shorter than the rest repeats its last pixels."""

    pixels: Tensor  # [sides, an even length, depth, 3], from the border inwards
    lengths: Tensor  # [sides, 1]
    ragged: bool  # whether any is shorter than that

    def positions(self) -> Tensor:
        return torch.arange(self.pixels.shape[1], device=self.pixels.device)

    def mirrored(self, along: Tensor) -> Tensor:
        """[sides, length, channels], as each strip's mate meets it: from its other end."""
        source = (self.lengths - 1 - self.positions()).clamp(min=0)
        return along.gather(1, source[..., None].expand_as(along))

    def split(self, sides: int) -> list["Strips"]:
        parts = zip(self.pixels.split(sides), self.lengths.split(sides), strict=True)
        return [Strips(*part, self.ragged) for part in parts]


class Bucket(NamedTuple):
    """Sides that are encoded together."""

    sides: Ints
    strips: Strips
    families: list[Ints]  # rows of `strips` that may meet each other: a puzzle's, or half of them if it is oblong


def buckets(batch: SetBatch, depth: int, longest_side: int) -> Iterator[Bucket]:
    """A GPU is short of launches, so it gets one padded bucket. A CPU is short of arithmetic: one for each length."""
    puzzles = [_scaled_down(widened(np.asarray(one.elements), depth), longest_side) for one in batch.sets]
    pixels = to_device(np.concatenate([pieces.reshape(-1, 3) for pieces in puzzles]), batch.device)
    walks = _walks([pieces.shape[:3] for pieces in puzzles])
    lengths = walks[:, 3]
    family = np.repeat(np.arange(len(puzzles)), 4 * np.array(batch.packing.sizes)) * (longest_side + 1) + lengths
    keys = lengths if batch.device.type == "cpu" else np.zeros_like(lengths)
    for key in np.unique(keys):
        sides = np.flatnonzero(keys == key)
        families = [np.flatnonzero(family[sides] == number) for number in np.unique(family[sides])]
        yield Bucket(sides, _cut(pixels, walks[sides], depth), families)


def _scaled_down(pieces: NDArray[Any], longest_side: int) -> NDArray[Any]:
    if max(pieces.shape[1:3]) <= longest_side:
        return pieces
    size = [min(side, longest_side) for side in pieces.shape[1:3]]
    parts = (torch.from_numpy(pieces[first : first + 16].astype(np.float32)) for first in range(0, len(pieces), 16))
    return torch.cat(
        [F.interpolate(x.permute(0, 3, 1, 2), size, mode="area").permute(0, 2, 3, 1) for x in parts]
    ).numpy()


def _walks(shapes: Sequence[tuple[int, ...]]) -> NDArray[np.int32]:
    """[sides, 4], in pixels laid end to end: a side's first, its steps along and inwards, and its length."""
    walks, start = [], 0
    for count, height, width in shapes:
        area = height * width
        right, down = (width - 1, width, -1, height), (area - 1, -1, -width, width)
        left, up = (area - width, -width, 1, height), (0, 1, width, width)
        walk = np.tile([right, down, left, up], (count, 1, 1))
        walk[:, :, 0] += start + area * np.arange(count)[:, None]
        walks.append(walk.reshape(-1, 4))
        start += count * area
    return np.concatenate(walks, dtype=np.int32)


def _cut(pixels: Tensor, walks: NDArray[np.int32], depth: int) -> Strips:
    shortest, longest = int(walks[:, 3].min()), int(walks[:, 3].max())
    even = 2 * bucketed(-(-longest // 2), pixels.device, _LENGTHS_PER_DOUBLING)
    first, along, inwards, lengths = to_device(walks, pixels.device).split(1, 1)
    counted = torch.arange(max(even, depth), dtype=torch.int32, device=pixels.device)
    border = first + along * counted[:even].minimum(lengths - 1)
    at = border[:, :, None] + (inwards * counted[:depth])[:, None]
    strips = pixels.index_select(0, at.flatten()).view(*at.shape, 3)
    return Strips(strips.div(255).sub_(_MID_GREY), lengths, shortest + shortest % 2 < even)


def gap_statistics(bucket: Bucket) -> Tensor:
    """[sides, GAP_STATISTICS]: how worn and how noisy each side's puzzle is.

    No one piece shows that its border was cut away. But then even the best mate of a side differs
    from it as much as lines deep inside the piece do. With d(a, b) = |a - b| + floor:

        ratio(depth) = log(d(border, best mate) / d(border, line at that depth))
    """
    strips, device = bucket.strips, bucket.strips.pixels.device
    strides = [-(-len(family) // _GAP_PROBES) | 1 for family in bucket.families]  # odd, to probe all directions
    probed = [family[::stride] for family, stride in zip(bucket.families, strides, strict=True)]
    counts = np.array([len(family) for family in probed])
    shares = to_device((np.arange(counts.max()) < counts[:, None]) / counts[:, None], device, torch.float32)
    family_of = np.empty(len(bucket.sides), np.int64)
    for index, family in enumerate(bucket.families):
        family_of[family] = index

    real = (strips.positions() < strips.lengths)[..., None]
    depths = [0, *(min(depth, strips.pixels.shape[2] - 1) for depth in _GAP_DEPTHS)]
    lines = torch.cat([strips.pixels[:, :, depth] for depth in depths], 2) * real
    reflected = strips.mirrored(lines) * real
    probe_rows, mate_rows = _rows(probed, device), _rows(bucket.families, device)
    probes = lines[probe_rows]
    distances = torch.cdist(probes[..., :3].flatten(2), reflected[..., :3][mate_rows].flatten(2))

    # A side's mirror image fits it perfectly, however worn both are. Symmetric pictures have one for every side.
    nearest = mate_rows.gather(1, distances.argmin(2))
    is_image = (probes - reflected[nearest]).abs().amax((2, 3)) < _LEAST_DIFFERENCE / 2
    distances.masked_fill_(mate_rows[:, None] == nearest.where(is_image, -1)[..., None], torch.inf)

    floor = _LEAST_DIFFERENCE * (3 * strips.lengths[probe_rows[:, :1]]).sqrt()
    best = distances.amin(2, keepdim=True) + floor
    by_depth = probes.unflatten(3, (len(depths), 3))
    inside = torch.linalg.vector_norm(by_depth[:, :, :, 1:] - by_depth[:, :, :, :1], dim=(2, 4)) + floor
    # Each is scaled or shifted to be of about unit size.
    ratios, roughness = 3 * (best / inside).log(), (inside[:, :, :1] / floor).log() - 2
    means = (torch.cat([ratios, ratios.clamp(min=0), roughness], 2) * shares[..., None]).sum(1)
    return means.index_select(0, to_device(family_of, device))


def _rows(families: Sequence[Ints], device: torch.device) -> Tensor:
    """[families, most sides]. A smaller family repeats itself."""
    return to_device(np.stack([np.resize(family, max(map(len, families))) for family in families]), device)
