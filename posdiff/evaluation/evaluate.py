"""posdiff.evaluate"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from posdiff.core.errors import InputError, without_secrets
from posdiff.evaluation.evaluator import summarise
from posdiff.evaluation.predictions import as_row, check_target, write_rows
from posdiff.evaluation.system import System, benchmark_for


def evaluate(
    model: str | Path,
    shards: str | Path,
    overrides: Sequence[str] = (),
    *,
    limit: int | None = None,
    device: str | None = None,
    predictions: str | Path | None = None,
    allow_pipe: bool = False,
) -> dict[str, dict[str, Any]]:
    """Scores a model, or a .jsonl file of predictions. The result is what `posdiff evaluate --json` prints.

    Args:
        overrides: key=value changes to the model's config, to `seed` or to `data.image_key`.
        limit: score only the first so many records.
        predictions: a .jsonl file to write, with a line for each sample.
    """
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    target = None if predictions is None else Path(predictions).expanduser()
    if target:
        check_target(target)
        if target.resolve() == Path(model).expanduser().resolve():
            raise InputError(f"{target} is the file being scored; write the predictions to another")
    system, outcomes, rows = System(model), [], []
    for solved in system.solve(benchmark_for([system], str(shards), overrides, limit, allow_pipe), overrides, device):
        outcomes.append(solved.outcome)
        if target:
            rows.append((solved.outcome.index, as_row(solved)))
    if target:
        write_rows(target, (row for _, row in sorted(rows, key=lambda pair: pair[0])))
    origin = {
        "model": str(model),
        "data": without_secrets(str(shards)),
        "overrides": [*map(without_secrets, overrides)],
    }
    return {case: result | origin for case, result in summarise(outcomes).items()}
