"""Scores the weights during training, on a plain copy of the model: under ZeRO 3, ranks with
unequal numbers of batches would hang in the engine's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from posdiff.config.loading import overridden
from posdiff.config.model_file import StoredModel
from posdiff.config.run import RunConfig
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Outcome, Solved, headline, solve_source, summarise
from posdiff.evaluation.figures import before_and_after, what_training_adds
from posdiff.io.sources import Source
from posdiff.solver import Solver
from posdiff.training.cluster import Cluster
from posdiff.training.stopping import StopRequest

_RECORDS_SHOWN = 3


class Result(NamedTuple):
    summary: dict[str, dict[str, Any]]
    score: float
    shown: list[Solved]  # on the leader: the last case of each of the first few records

    def sample(self, task: Task, untrained: "Result | None") -> Image.Image | list[str]:
        first = before_and_after(task, self.shown[0].example.given, self.shown[0].solution)
        if untrained is None or not isinstance(first, Image.Image):
            return first
        return what_training_adds(task, untrained.shown, self.shown)


class Validator:
    def __init__(self, config: RunConfig, cluster: Cluster, stop: StopRequest, overrides: tuple[str, ...] = ()) -> None:
        self.cluster, self.stop = cluster, stop
        self.config = overridden(config.model_part(), overrides).model_copy(
            update={"rerank": None}
        )  # judge what trains
        self.backend = config.backend
        self.model: Any = None

    def run(self, weights: Mapping[str, Tensor], source: Source, limit: int | None) -> Result | None:
        """None on every rank, if any was told to stop."""
        cluster, task, shown = self.cluster, self.config.task, dict[int, Solved]()

        def solve_share() -> list[Outcome]:
            self.model = self.model or StoredModel(self.config, weights).build(self.backend, cluster.device)
            self.model.load_state_dict(weights)
            outcomes = []
            for solved in solve_source(Solver(task, self.model), source, limit, cluster.rank, cluster.ranks):
                outcomes.append(solved.outcome)
                if solved.outcome.index < _RECORDS_SHOWN:
                    shown[solved.outcome.index] = solved
            return outcomes

        shares = cluster.each(lambda: self.stop.unless_stopped(solve_share))
        if None in shares:
            return None
        summary = summarise(outcome for share in shares for outcome in share or ())
        return Result(summary, headline(summary, task.headline), [shown[index] for index in sorted(shown)])
