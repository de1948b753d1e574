"""Scores the weights during training, on a plain copy of the model: under ZeRO 3, ranks with
unequal numbers of batches would hang in the engine's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from posdiff.config.loading import overridden
from posdiff.config.model_file import StoredModel
from posdiff.config.run import RunConfig
from posdiff.evaluation.evaluator import Outcome, headline, solve_source, summarise
from posdiff.evaluation.figures import before_and_after
from posdiff.io.sources import Source
from posdiff.solver import Solver
from posdiff.training.cluster import Cluster


class Result(NamedTuple):
    summary: dict[str, dict[str, Any]]
    score: float
    sample: Image.Image | list[str] | None  # on the leader: the first record's largest case


class Validator:
    def __init__(self, config: RunConfig, cluster: Cluster, overrides: tuple[str, ...] = ()) -> None:
        self.cluster = cluster
        self.config, self.backend = overridden(config.model_part(), overrides), config.backend
        self.model: Any = None

    def run(self, weights: Mapping[str, Tensor], source: Source, limit: int | None) -> Result:
        cluster, task, shown = self.cluster, self.config.task, []

        def solve_share() -> list[Outcome]:
            self.model = self.model or StoredModel(self.config, weights).build(self.backend, cluster.device)
            self.model.load_state_dict(weights)
            outcomes = []
            for solved in solve_source(Solver(task, self.model), source, limit, cluster.rank, cluster.ranks):
                outcomes.append(solved.outcome)
                if solved.outcome.index == 0:
                    shown.append(solved)
            return outcomes

        summary = summarise(outcome for share in cluster.each(solve_share) for outcome in share)
        sample = before_and_after(task, shown[-1].example.given, shown[-1].solution) if shown else None
        return Result(summary, headline(summary, task.headline), sample)
