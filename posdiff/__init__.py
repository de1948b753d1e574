"""Puts unordered sets in order: jigsaw pieces, sentences and image-caption stories.

The public interface is what this module and `posdiff.extend` export.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from posdiff.core.errors import InputError

if TYPE_CHECKING:
    from posdiff.core.sets import Solution
    from posdiff.evaluation.evaluate import evaluate
    from posdiff.solver import Solver, load
    from posdiff.training.train import train

__version__ = "0.3.0"
__all__ = ["InputError", "Solution", "Solver", "__version__", "evaluate", "load", "train"]

_HOMES = {
    "load": "posdiff.solver",
    "Solver": "posdiff.solver",
    "Solution": "posdiff.core.sets",
    "evaluate": "posdiff.evaluation.evaluate",
    "train": "posdiff.training.train",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `posdiff --help` and the benchmarks do not wait for, or need, the whole stack.
    if name not in _HOMES:
        raise AttributeError(f"module 'posdiff' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
