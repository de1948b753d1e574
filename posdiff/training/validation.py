"""Scores the weights during training, and fits their calibration to the same solutions."""

from typing import Any, NamedTuple

from PIL import Image

from posdiff.core.calibration import Calibration, Observation, fit
from posdiff.core.task import Task
from posdiff.evaluation.evaluator import Outcome, Solved, headline, solve_source, summarise
from posdiff.evaluation.figures import before_and_after, what_training_adds
from posdiff.io.sources import Source
from posdiff.solver import Solver
from posdiff.training.fragments import Fragments
from posdiff.training.plain_model import PlainModel

CALIBRATED_RECORDS = 400
_RECORDS_SHOWN = 3


class Result(NamedTuple):
    summary: dict[str, dict[str, Any]]
    score: float
    calibration: Calibration
    shown: list[Solved]  # on the leader: the last case of each of the first few records

    def sample(self, task: Task, untrained: "Result | None") -> Image.Image | list[str]:
        first = before_and_after(task, self.shown[0].example.given, self.shown[0].solution)
        if untrained is None or not isinstance(first, Image.Image):
            return first
        return what_training_adds(task, untrained.shown, self.shown)


def validate(plain: PlainModel, weights: Fragments, source: Source, limit: int | None, rerank: bool) -> Result | None:
    """None on every rank, if any was told to stop."""
    cluster, config, shown = plain.cluster, plain.config, dict[int, Solved]()

    def solve_share() -> list[tuple[Outcome, Observation | None]]:
        method, share = config.rerank.reranking(plain.model) if rerank and config.rerank else plain.model, []
        for solved in solve_source(Solver(config.task, method), source, limit, cluster.rank, cluster.ranks):
            index = solved.outcome.index
            share.append((solved.outcome, solved.observation(config.task) if index < CALIBRATED_RECORDS else None))
            if index < _RECORDS_SHOWN:
                shown[index] = solved
        return share

    def conclude() -> Result:
        solved = sorted((one for share in shares for one in share), key=lambda one: one[0].index)
        summary, calibration = summarise(outcome for outcome, _ in solved), fit([seen for _, seen in solved if seen])
        return Result(summary, headline(summary, config.task.headline), calibration, [])

    if (share := plain.run(weights, solve_share)) is None:
        return None
    shares = cluster.gather(share)
    return cluster.from_leader(conclude)._replace(shown=[shown[index] for index in sorted(shown)])
