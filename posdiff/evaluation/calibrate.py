"""posdiff calibrate: fits a model's confidence to how often it is right on some shards."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posdiff.config.model_file import find_model, read_models, suits_any_task, write_model
from posdiff.config.overrides import ScoringConfig, outside
from posdiff.core.calibration import calibration_error, confidence_of, fit
from posdiff.core.errors import InputError, without_secrets
from posdiff.evaluation.predictions import is_predictions
from posdiff.evaluation.system import System, benchmark_for


class Errors(NamedTuple):
    """Of calibration, on the data that it was fitted to."""

    data: str
    right: float  # the share of the elements
    before: float
    after: float


def calibrate(
    model: str, shards: Sequence[str], variants: Sequence[str], overrides: Sequence[str], out: Path,
    limit: int | None, device: str | None,
) -> list[Errors]:  # fmt: skip
    """Each of `variants` is further overrides, parted by spaces, under which all the shards are solved once."""
    if is_predictions(model) or suits_any_task(path := find_model(model)):
        raise InputError(f"{model} has no confidence to calibrate")
    system, confidences, observations = System(model), {}, {}
    for name, variant in product(shards, variants or [""]):
        changes, data = [*overrides, *variant.split()], without_secrets(f"{name} {variant}".strip())
        benchmark = benchmark_for([system], name, changes, limit, pipes=False)
        solved = system.solve(benchmark, changes, device)
        confidences[data], observations[data] = zip(
            *((one.solution.confidence, one.observation(benchmark.task)) for one in solved), strict=True
        )
    calibration = fit([one for seen in observations.values() for one in seen])
    members, notes = read_models(path, outside(overrides, *ScoringConfig.model_fields))
    write_model(out, *members, **notes | {"calibration": notes.get("calibration", {}) | calibration})

    def errors(data: str) -> Errors:
        right = np.concatenate([one.right for one in observations[data]])
        after = [confidence_of(features, calibration[features.kind]) for features, _ in observations[data]]
        both = (calibration_error(np.concatenate(parts), right) for parts in (confidences[data], after))
        return Errors(data, right.mean(), *both)

    return list(map(errors, observations))
