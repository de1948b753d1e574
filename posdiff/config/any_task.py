"""The task of a model that suits them all. The input says which is meant."""

from typing import Any, Literal, NoReturn

import numpy as np

from posdiff import registry
from posdiff.core.errors import InputError
from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet
from posdiff.core.task import Record, Task

_UNDECIDED = "this needs a task; name one, as in task.kind=sentences"


class AnyTask(Task):
    kind: Literal["any"] = "any"

    def suited_to(self, elements: Any) -> Task:
        first = elements[0] if isinstance(elements, list | tuple | np.ndarray) and len(elements) else None
        kind = "sentences" if isinstance(first, str) else "puzzle" if hasattr(first, "ndim") else "story"
        return registry.part_class("tasks", kind)()

    def accept(self, elements: Any, grid: Grid | None, rotation: bool) -> ElementSet:
        return self.suited_to(elements).accept(elements, grid, rotation)

    def sample(self, record: Record, rng: np.random.Generator) -> NoReturn:
        raise InputError(_UNDECIDED)

    def score(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(_UNDECIDED)

    def packer(self) -> NoReturn:
        raise InputError(_UNDECIDED)

    def plot(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(_UNDECIDED)
