"""The weights of posdiff/sequence/likelihood/confidence.py, by maximum likelihood on validation texts:

python -m bench.fit_text_confidence MODEL SHARDS[@FIRST]...
"""

import sys
from collections.abc import Collection
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import posdiff
from bench.calibration import calibration_error
from bench.texts import in_place, solved_texts
from posdiff.core.sets import Floats
from posdiff.nn.hardware import tune_process
from posdiff.sequence.likelihood import confidence


class Seen(NamedTuple):
    signs: Floats
    right: NDArray[np.bool_]


def observe(solver: posdiff.Solver, request: str) -> Seen:
    with patch.object(confidence, "chances", wraps=confidence.chances) as spy:
        right = in_place(solved_texts(solver, request))
    return Seen(np.concatenate([call.args[0] for call in spy.call_args_list]), right)


def fitted(sources: Collection[Seen]) -> tuple[float, ...]:
    signs, right = map(np.concatenate, zip(*sources, strict=True))

    def loss(weights: Floats) -> float:
        return float(-np.log(np.abs(~right - confidence.chances(signs, (*weights,)))).mean())

    return tuple(minimize(loss, np.zeros(len(confidence.WEIGHTS))).x.round(2).tolist())


def main(model: str, *requests: str) -> None:
    tune_process()
    solver = posdiff.load(model)
    seen = {request: observe(solver, request) for request in requests}
    print(f"WEIGHTS = {(weights := fitted(seen.values()))}")
    for request, (signs, right) in seen.items():
        error = calibration_error(confidence.chances(signs, weights), right)
        print(f"{request}: {right.mean():.1%} in place, calibration error {error:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
