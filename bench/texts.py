"""A row of the table of texts, with calibration: python -m bench.texts MODEL SHARDS[@FIRST]... [KEY=VALUE]..."""

import sys

import numpy as np
from numpy.typing import NDArray

import posdiff
from posdiff.core.calibration import calibration_error
from posdiff.evaluation.evaluator import Solved, solve_source, summarise
from posdiff.io.sources import open_source
from posdiff.nn.hardware import tune_process

_FORMATS = {"tau": ".3f", "pmr": ".1%", "spearman": ".3f"}


def solved_texts(solver: posdiff.Solver, request: str) -> list[Solved]:
    shards, _, first = request.partition("@")
    return list(solve_source(solver, open_source(shards, "sentences"), int(first) if first else None))


def in_place(solved: list[Solved]) -> NDArray[np.bool_]:
    return np.concatenate([one.solution.slots == one.example.answer.slots for one in solved])


def main(model: str, *rest: str) -> None:
    tune_process()
    overrides = [word for word in rest if "=" in word]
    solver = posdiff.load(model, overrides=overrides)
    for request in (word for word in rest if word not in overrides):
        solved = solved_texts(solver, request)
        error = calibration_error(np.concatenate([one.solution.confidence for one in solved]), in_place(solved))
        summary = summarise(one.outcome for one in solved)["all"]
        scores = [
            "{name} {mean:{form}} [{low:{form}}, {high:{form}}]".format(
                name=name, form=form, **summary["metrics"][name]
            )
            for name, form in _FORMATS.items()
        ]
        print(f"{request}, {len(solved)} texts: {', '.join(scores)}, calibration error {error:.3f}", end=", ")
        print(f"{summary['seconds_per_set']:.2f} s a text", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
