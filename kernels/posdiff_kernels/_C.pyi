from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Ints: TypeAlias = NDArray[np.int64]

CHANNEL_MULTIPLE: int
EXACT_ORDER_LIMIT: int
WIDEST_LANES: int

def attend(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    offsets: Sequence[int],
    out: NDArray[np.float32],
    threads: int,
    lanes: int = ...,
) -> None:
    """Fills `out` with attention within each set. Arrays are [rows, heads, size], with a dense last axis."""

def depthwise_backward(
    input: ArrayLike,
    weights: ArrayLike,
    upstream: ArrayLike,
    for_input: NDArray[np.float32],
    stride: int,
    padding: int,
    threads: int,
    lanes: int = ...,
) -> NDArray[np.float32]:
    """Fills `for_input`, and returns parts whose sum is the weights' gradient. Channels are last in all."""

def norm_silu(
    input: ArrayLike, per_channel: ArrayLike, out: NDArray[np.float32], threads: int, lanes: int = ...
) -> None:
    """The rows of `per_channel` are the input's mean and inverse spread, the gain and the bias."""

def norm_silu_backward(
    input: ArrayLike,
    per_channel: ArrayLike,
    upstream: ArrayLike,
    for_input: NDArray[np.float32],
    threads: int,
    lanes: int = ...,
) -> NDArray[np.float32]:
    """Fills `for_input`, and returns the gradients of the gain and of the bias."""

def assign_greedy(positions: ArrayLike, sizes: ArrayLike, grids: ArrayLike) -> _Ints:
    """Slots for packed (row, column) positions in cells: the closest free pair goes first.

    Ties go to the lower piece, then the lower cell. `grids` holds (rows, cols) for each set.
    """

def best_orders(before: ArrayLike, wanted: int) -> list[tuple[list[int], float]]:
    """The orders with the highest sums of before[i, j] over i placed before j, with those sums."""

def refine(
    slots: ArrayLike,
    turns: ArrayLike,
    pinned: ArrayLike,
    mates: ArrayLike,
    gains: ArrayLike,
    toll: float,
    rows: int,
    cols: int,
    rotation: bool,
    patience: int,
    square: bool = True,
) -> tuple[_Ints, _Ints]:
    """Slots and turns whose seams gain at least as much. Side s may meet mates[s, k] for gains[s, k] - toll."""

def pomeranz(pieces: ArrayLike, rows: int, cols: int, rotation: bool) -> tuple[_Ints, _Ints, NDArray[np.float32]]:
    """Slots, turns and confidence for CIELAB pieces."""

def gallagher(pieces: ArrayLike, rows: int, cols: int, rotation: bool) -> tuple[_Ints, _Ints, NDArray[np.float32]]:
    """Slots, turns and confidence for RGB pieces from 0 to 255."""

def paikin_tal(pieces: ArrayLike, rows: int, cols: int, rotation: bool) -> tuple[_Ints, _Ints, NDArray[np.float32]]:
    """Slots, turns and confidence for CIELAB pieces."""

# The classical solvers' dissimilarities, as [sides, sides]: infinite where two sides cannot meet.
def prediction_l1(pieces: ArrayLike, rotation: bool) -> NDArray[np.float32]: ...
def prediction_lpq(pieces: ArrayLike, rotation: bool) -> NDArray[np.float32]: ...
def mahalanobis_gradient(pieces: ArrayLike, rotation: bool) -> NDArray[np.float32]: ...
