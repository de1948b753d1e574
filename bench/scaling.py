"""Slot diffusion at three widths and three budgets: python -m bench.scaling PICTURE [KEY=VALUE]...

Each budget has twice the batch and twice the steps of the one before. If the best rate goes as sqrt(batch / steps), it
then stays. For N parameters and D training pieces, the validation losses are fitted to

    loss = floor + a / N^power + b / D^power

For given FLOPs, which go as N D, that is least where the two terms are equal: D / N = (b / a)^(1 / power).
Runs are kept, so the same command resumes.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import nnls

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.config.run import RunConfig
from posdiff.io.charts import chart, rendered
from posdiff.io.examples import evaluation_cases
from posdiff.io.run_folder import RunFolder
from posdiff.io.sources import open_source
from posdiff.nn.batch import collate
from posdiff.nn.hardware import tune_process

RECIPE = "puzzle/scaling_cpu"
WIDTHS = 64, 128, 256
SCALES = 0.5, 1.0, 2.0  # of the recipe's batch, and of its steps
RATE_SCALES = 0.25, 0.5, 1.0, 2.0
POWERS = np.linspace(0.02, 1, 99)
_SETS_AT_ONCE = 16


class Point(NamedTuple):
    parameters: int
    pieces: int
    flops: float
    loss: float


class Law(NamedTuple):
    floor: float
    a: float
    b: float
    power: float

    @classmethod
    def fitted_to(cls, points: Sequence[Point]) -> Self:
        """At a given power it is linear in the rest."""
        parameters, pieces, _, losses = np.array(points, float).T
        fits = [nnls(np.stack([np.ones(len(points)), parameters**-p, pieces**-p], 1), losses) for p in POWERS]
        (weights, _), power = min(zip(fits, POWERS, strict=True), key=lambda fit: fit[0][1])
        return cls._make([*weights.tolist(), float(power)])

    @property
    def pieces_per_parameter(self) -> float:
        return (self.b / self.a) ** (1 / self.power) if self.a else np.inf


@torch.no_grad()
def validation_loss(model: Any, config: RunConfig) -> float:
    """Training's loss for each piece. Every model meets the same puzzles and the same noise."""
    records = islice(open_source(config.data.val or (), "puzzle"), config.data.val_limit)
    examples = [one for at, record in enumerate(records) for _, one in evaluation_cases(config.task, record, at, 0)]
    torch.manual_seed(0)
    batches = (examples[first : first + _SETS_AT_ONCE] for first in range(0, len(examples), _SETS_AT_ONCE))
    total = sum(float(model.train()(*collate(batch, model.device))) for batch in batches)
    return total / sum(len(one.given) for one in examples)


def trained(overrides: Sequence[str], width: int, batch: float, steps: float, rate: float) -> Point:
    """`batch`, `steps` and `rate` multiply the recipe's."""
    recipe = load_run_config([RECIPE, *overrides])
    budget, count, lr = round(batch * recipe.data.budget), round(steps * recipe.train.steps), rate * recipe.train.lr
    changes = [f"method.width={width}", f"data={{budget: {budget}, val: null}}", f"train={{steps: {count}, lr: {lr}}}"]
    run = posdiff.train(RECIPE, [*overrides, *changes, f"out={recipe.out}/{width}-{budget}x{count}-{lr:g}"])
    model: Any = posdiff.load(run).method
    parameters, flops = sum(one.numel() for one in model.parameters()), RunFolder(run).rows()[-1]["flops"]
    return Point(parameters, budget * count, flops, validation_loss(model, recipe))


def draw(curves: dict[int, list[Point]], picture: Path) -> None:
    axes = chart((6.4, 4), "Slot diffusion on worn photographs")
    for width, points in curves.items():
        parameters, _, flops, losses = zip(*points, strict=True)
        axes.plot(flops, losses, "o-", label=f"width {width}: {parameters[0] / 1e6:.2f}M parameters")
    axes.set(xscale="log", xlabel="Training FLOPs", ylabel="Validation loss, in nats a piece")
    axes.legend()
    rendered(axes.figure).quantize().save(picture, optimize=True)


def extrapolate(points: Sequence[Point], recipe: RunConfig) -> None:
    """The best length, and how the pieces that puzzle/best does train on divide into steps and batch."""
    law, best = Law.fitted_to(points), load_run_config(["puzzle/best"]).train
    ratios = [Law.fitted_to([one for one in points if one != left_out]).pieces_per_parameter for left_out in points]
    scale = (best.steps * (best.global_budget or 0) / (recipe.train.steps * recipe.data.budget)) ** 0.5
    print(law)
    print(f"{law.pieces_per_parameter:.0f} pieces a parameter; {min(ratios):.0f} to {max(ratios):.0f} without one run")
    steps, batch = scale * recipe.train.steps, scale * recipe.data.budget
    print(f"puzzle/best: {steps:.0f} steps of {batch:.0f} pieces, at a rate of {recipe.train.lr}")


def main(picture: str, *overrides: str) -> None:
    tune_process()
    run, shortest = cache(partial(trained, overrides)), SCALES[0]

    def report(title: str, points: Sequence[Point]) -> None:
        print(f"{title:44}", *(f"{one.loss:.3f}" for one in points), flush=True)

    for width in WIDTHS:
        report(f"width {width}, rate x {RATE_SCALES}", [run(width, shortest, shortest, rate) for rate in RATE_SCALES])
    report(f"width {WIDTHS[0]}, batch x {SCALES}", [run(WIDTHS[0], scale, 1 / scale, scale) for scale in SCALES])
    curves = {width: [run(width, scale, scale, 1.0) for scale in SCALES] for width in WIDTHS}
    for width, points in curves.items():
        report(f"width {width}, batch and steps x {SCALES}", points)
    draw(curves, Path(picture))
    extrapolate([one for points in curves.values() for one in points], load_run_config([RECIPE, *overrides]))


if __name__ == "__main__":
    main(*sys.argv[1:])
