"""Whatever can be scored: a model, an ensemble or a file of predictions. And what it is scored on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.config.loading import checked, stored_run
from posdiff.config.model_file import find_model, read_models
from posdiff.config.overrides import ScoringConfig, key_of, outside, within
from posdiff.core.errors import InputError
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Solved, solve_source
from posdiff.evaluation.feature_cache import seconds_saved, with_features
from posdiff.evaluation.predictions import Predictions, is_predictions
from posdiff.io.run_folder import RunFolder
from posdiff.io.shards import metadata
from posdiff.io.sources import Source, open_source
from posdiff.nn.difference import parameter_count
from posdiff.solver import Solver, load


class Benchmark(NamedTuple):
    task: Task
    source: Source
    limit: int | None
    seed: int


class System:
    def __init__(self, model: str | Path) -> None:
        self.model, self.name = model, str(model)
        self.predictions = Predictions(Path(model).expanduser()) if is_predictions(model) else None
        path = None if self.predictions else find_model(model)
        stored, self.notes = read_models(path) if path else ([], {})
        self.configs = [one.config for one in stored]
        self.parameters = sum(parameter_count(one.weights) for one in stored)
        self.folder = RunFolder(path.parent) if path and path == RunFolder(path.parent).model else None
        self.run = stored_run(self.folder) if self.folder else None

    @property
    def task(self) -> Task | None:
        """None if it suits any."""
        return next((config.task for config in self.configs if config.task.kind != "any"), None)

    def has(self, override: str) -> bool:
        """Whether the key means anything to this model. An empty section may become anything."""

        def holds(tree: Any, key: list[str]) -> bool:
            if not key or tree is None:
                return not key or key == ["kind"]
            return isinstance(tree, dict) and key[0] in tree and holds(tree[key[0]], key[1:])

        return bool(self.configs) and all(holds(one.model_dump(), key_of(override)) for one in self.configs)

    def solve(self, benchmark: Benchmark, overrides: Sequence[str], device: str | None) -> Iterator[Solved]:
        task, source, limit, seed = benchmark
        if self.predictions:
            yield from self.predictions.scored(task, source, limit, seed)
            return
        changes = outside(overrides, "data", "seed") if self.task else outside(overrides, *ScoringConfig.model_fields)
        loaded = load(self.model, device=device, overrides=changes)
        solver, frozen = Solver(task, loaded.method, seed, loaded.calibration), loaded.method.frozen()
        hidden = seconds_saved(source, task, frozen)
        for outcome, example, solution in solve_source(solver, with_features(source.first(limit), task, frozen), limit):
            yield Solved(outcome._replace(seconds=outcome.seconds + hidden * outcome.size), example, solution)


def benchmark_for(
    systems: Sequence[System], shards: str | Sequence[str], overrides: Sequence[str], limit: int | None, pipes: bool
) -> Benchmark:
    """One for all: the task of the first that has one, or else of the shards, with the overrides."""
    overrides = within(overrides, *ScoringConfig.model_fields)
    tasks = [system.task for system in systems if system.task]
    kinds = dict.fromkeys(task.kind for task in tasks)
    if len(kinds) > 1 and not any(key_of(override) == ["task", "kind"] for override in overrides):
        raise InputError(f"these models are for different tasks ({', '.join(kinds)}), so they cannot be compared")
    tree = tasks[0].model_dump(mode="json") if tasks else {"kind": _kind_of(open_source(shards, None, pipes))}
    if cases := next((one.predictions.cases for one in systems if one.predictions and one.predictions.cases), None):
        tree = checked(ScoringConfig, {"task": tree}).task.with_cases(cases).model_dump(mode="json")
    scoring = checked(ScoringConfig, {"task": tree}, overrides)
    return Benchmark(
        scoring.task, open_source(shards, scoring.task.kind, pipes, scoring.data.image_key), limit, scoring.seed
    )


def _kind_of(source: Source) -> str:
    return source.task or ("sentences" if "sentences" in metadata(next(iter(source))) else "puzzle")
