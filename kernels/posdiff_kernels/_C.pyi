from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Ints: TypeAlias = NDArray[np.int64]

CHANNEL_MULTIPLE: int
EXACT_ORDER_LIMIT: int
HAS_BF16: bool
WIDEST_LANES: int

def attend(
    arrays: Sequence[NDArray[np.generic]],
    log_sums: NDArray[np.float32],
    offsets: Sequence[int],
    gradients: Sequence[NDArray[np.generic]] | None,
    threads: int,
    lanes: int = ...,
) -> None:
    """Attention within each set. `arrays` are q, k, v and out: [rows, heads, size], in fp32 or as bf16's bits.

    Fills `out` and `log_sums`; or, given `gradients`, the first three of those from the fourth.
    """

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

def improved_order(order: ArrayLike, next: ArrayLike, before: ArrayLike) -> list[int]:
    """A local optimum of next[i, j] over neighbours plus before[i, j] over all pairs. `next` ends with the ends'."""

def refine(
    slots: ArrayLike,
    turns: ArrayLike,
    pinned: ArrayLike,
    mates: ArrayLike,
    gains: ArrayLike,
    seam_cost: float,
    rows: int,
    cols: int,
    rotation: bool,
    patience: int,
    square: bool = True,
    frame: ArrayLike | None = None,
    places: ArrayLike | None = None,
    moves: int = 0,
    islands: int = 1,
    threads: int = 1,
    report: Callable[[], None] | None = None,
) -> list[tuple[_Ints, _Ints]]:
    """Slots and turns that gain at least as much; then, if there are several islands, those that each found.

    Side s may meet mates[s, k] for gains[s, k] - seam_cost, or the frame for frame[s]. Piece i gains
    places[i, row] + places[i, rows + col]. Each search ends with `moves` of annealing, and then calls `report`.
    """

class Shortlists:
    """Each side's `keep` likeliest mates on other pieces, among those whose logits are above `floor`."""

    def __init__(self, sides: int, keep: int, floor: float) -> None: ...
    def offer(self, logits: ArrayLike, own: ArrayLike, others: ArrayLike) -> None:
        """The seams between two groups of sides, which are the same or share none. Each counts for both ends."""

    def kept(self) -> tuple[_Ints, NDArray[np.float32]]:
        """Mates, ascending, and their logits: [sides, keep] each."""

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
