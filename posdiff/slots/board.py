"""The slots of a batch, and the elements that can fill them.

A set with fewer elements than slots is made up with holes, which are identical elements. So every problem is square.
On a GPU, the counts of sets, slots and tokens are rounded up, so that few shapes ever come.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from posdiff.core.sets import Ints
from posdiff.core.task import Task
from posdiff.nn.batch import SetBatch
from posdiff.nn.hardware import bucketed
from posdiff.nn.ops.slot_head import Matching
from posdiff.nn.ragged import Packing
from posdiff.slots.indices import Indices

_HOLE, _PADDING = -1, -2  # looks
_SETS_PER_DOUBLING, _SLOTS_PER_DOUBLING, _TOKENS_PER_DOUBLING = 2, 4, 8


class Board:
    def __init__(self, batch: SetBatch, task: Task) -> None:
        self.batch, self.task, self.device, self.tensor = batch, task, batch.device, batch.packing.tensor
        lattices = [task.lattice(one.grid) for one in batch.sets]
        self.slot_counts = [len(lattice.cells) for lattice in lattices]
        self.sets = bucketed(len(lattices), self.device, _SETS_PER_DOUBLING)
        self.slots = bucketed(max(self.slot_counts), self.device, _SLOTS_PER_DOUBLING)
        self.cells = self.tensor(self._stacked([one.cells for one in lattices], 0), torch.float32)  # [B, S, axes]
        self.extent = self.cells.amax(1, keepdim=True) + 1  # [B, 1, axes]

        counts = (
            self._stacked([np.ones(n, bool) for n in sizes], False) for sizes in (self.slot_counts, batch.packing.sizes)
        )
        is_slot, is_element = counts
        self.is_slot, self.is_element, self.is_hole = self.tensor(np.stack([is_slot, is_element, is_slot > is_element]))
        self._element_rows = self.tensor(np.flatnonzero(is_element))

        is_token = np.hstack([is_slot, is_slot]).ravel()
        self.tokens = self._tokens()
        self.indices = Indices(
            self._matching(is_slot),
            self.tensor(self._stacked([one.neighbours for one in lattices], -1).transpose(0, 2, 1).copy()),
            self.tensor(np.resize(np.flatnonzero(is_token), self.tokens.total)),
            self.tensor((is_token.cumsum() - 1) * is_token),
        )

    def _stacked(self, tables: Sequence[Ints], padding: int) -> Ints:
        """[B, S, ...]"""
        stacked = np.full((self.sets, self.slots, *tables[0].shape[1:]), padding, tables[0].dtype)
        for row, table in zip(stacked, tables, strict=False):
            row[: len(table)] = table
        return stacked

    def _tokens(self) -> Packing:
        """Spare tokens make sets of their own, whose results nothing reads."""
        sizes = [2 * count for count in self.slot_counts]
        if self.device.type != "cuda":
            return Packing(sizes, self.device)
        singles = [1] * (self.sets - len(sizes))
        used = sum(sizes) + len(singles)
        return Packing([*sizes, *singles, bucketed(used + 1, self.device, _TOKENS_PER_DOUBLING) - used], self.device)

    def _matching(self, is_slot: Ints) -> Matching:
        """A padded slot holds the padded element of the same number, and a pinned slot its pin."""
        labels = np.tile(np.where(is_slot, 0, 1 + np.arange(self.slots)), (2, 1, 1))
        for number, one in enumerate(self.batch.sets):
            for element, (slot, _) in one.pins.items():
                labels[0, number, slot] = labels[1, number, element] = 1 + slot
        spans = np.stack([self.slots * np.arange(self.sets), is_slot.sum(1)], 1)
        return Matching(self.tensor(spans), self.tensor(labels))

    @cached_property
    def allowed(self) -> Tensor:
        """[B, S, E]: what padding and pins leave open."""
        return self.indices.matching.allowed()

    @cached_property
    def looks(self) -> Ints:
        """[B, E], on the host: equal for elements that are identical, or can be turned to be."""
        looks = np.full((self.sets, self.slots), _PADDING)
        for row, one, slots in zip(looks, self.batch.sets, self.slot_counts, strict=False):
            numbers: dict[bytes, int] = {}
            for index, element in enumerate(one.elements):
                look = min(self.task.identity(np.rot90(element, n) if n else element) for n in one.possible_turns)
                row[index] = numbers.setdefault(look, len(numbers))
            row[len(one) : slots] = _HOLE
        return looks

    @cached_property
    def _looks(self) -> Tensor:
        return self.tensor(self.looks)

    def looks_of(self, held: Tensor) -> Tensor:
        """[2, B, S]: of the element that each slot holds, and of each element."""
        return torch.stack([self._looks.gather(1, held), self._looks])

    def answer(self, true_slots: Tensor) -> Tensor:
        """[B, S]: the element that belongs in each slot. Holes, and then the padding, take the slots that are left."""
        elements = self._element_rows % self.slots
        answer = elements.new_full((self.sets * self.slots,), -1)
        answer = answer.scatter(0, self._element_rows - elements + true_slots, elements).view(self.sets, -1)
        return answer.where(answer >= 0, self.is_element.sum(1, keepdim=True) + (answer < 0).cumsum(1) - 1)

    def padded(self, per_element: Tensor) -> Tensor:
        """[B, E, ...], from a row for each element of the batch. Holes and padding get zeros."""
        rows = per_element.new_zeros(self.sets * self.slots, *per_element.shape[1:])
        return rows.index_copy(0, self._element_rows, per_element).unflatten(0, (self.sets, -1))
