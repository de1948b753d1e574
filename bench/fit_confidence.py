"""The weights of posdiff/puzzle/seams/confidence.py, by maximum likelihood on validation puzzles:

python -m bench.fit_confidence MODEL SHARDS@ROW,ROW... [SHARDS@ROW,ROW...]... [KEY=VALUE]...
"""

import sys
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize

from bench.calibration import calibration_error
from bench.puzzles import Marked, marked, solved_row
from posdiff.core.sets import Floats
from posdiff.nn.hardware import tune_process
from posdiff.puzzle.seams import confidence

_PENALTY = 1e-4  # on the squared weights

Seen = list[tuple[confidence.Signs, Marked]]


def observe(model: str, shards: str, row: str, overrides: list[str]) -> Seen:
    with patch.object(confidence, "chances", wraps=confidence.chances) as spy:
        marks = list(map(marked, solved_row(model, shards, row, overrides)))
    return [(call.args[0], own) for call, own in zip(spy.call_args_list, marks, strict=True)]


def chances(signs: confidence.Signs, weights: Floats) -> Floats:
    return confidence.chances(signs, *np.split(weights, [len(confidence.WHOLE)])).clip(1e-6, 1 - 1e-6)


def fitted(seen: Seen) -> Floats:
    """Each puzzle counts alike, whatever its size."""

    def loss(weights: Floats) -> float:
        each = [np.log(np.abs(~own.right - chances(signs, weights))).mean() for signs, own in seen]
        return float(_PENALTY * weights @ weights - np.mean(each))

    # Between the constant and the size, no good sign may count against a board: solving picks the surest of several.
    free, good = (None, None), (0, None)
    bounds = [bound for own in (confidence.WHOLE, confidence.OWN) for bound in (free, *[good] * (len(own) - 2), free)]
    return minimize(loss, np.array([*confidence.WHOLE, *confidence.OWN]), bounds=bounds).x


def main(model: str, *rest: str) -> None:
    tune_process()
    overrides, requests = [word for word in rest if "=" in word], [word.split("@") for word in rest if "=" not in word]
    by_row = {
        (shards, row): observe(model, shards, row, overrides) for shards, rows in requests for row in rows.split(",")
    }
    weights = fitted([one for seen in by_row.values() for one in seen])
    for name, own in zip(("WHOLE", "OWN"), np.split(weights, [len(confidence.WHOLE)]), strict=True):
        print(f"{name} = {tuple(own.round(2).tolist())}")
    for (shards, row), seen in by_row.items():
        found = np.concatenate([chances(signs, weights) for signs, _ in seen])
        right = np.concatenate([own.right for _, own in seen])
        print(f"{shards} {row}: direct {right.mean():.1%}, calibration error {calibration_error(found, right):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
