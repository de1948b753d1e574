"""Slot diffusion as posdiff runs it, against the same weights in plain PyTorch. Needs all of posdiff."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.plain_slots import plain
from benchmarks.timing import Row, Timer
from posdiff.config.loading import load_run_config
from posdiff.config.run import RunConfig
from posdiff.core.sets import Example
from posdiff.io.sources import open_source
from posdiff.nn.batch import collate
from posdiff.nn.flops import TrainingFlops
from posdiff.training.fragments import Fragment
from posdiff.training.graphs import use_graphs
from posdiff.training.optimiser import build_optimiser

GRIDS = "[6x6,8x8,10x10,12x12]"
TOO_LOW_TO_MOVE = 1e-9  # a rate, so that every loss can be compared


def slot_rows(timer: Timer) -> Iterator[Row]:
    """`small` on 688 pieces for a CPU, and `base` on 4,128 for a GPU."""
    size = timer.size("method={width: 32, layers: 1, steps: 3}", "method.size=small", "method.size=base")
    precision = "fp32" if timer.dtype == torch.float32 else "auto"
    grids, optimiser = timer.size("[2x2,2x3]", GRIDS, GRIDS), f"train.lr={TOO_LOW_TO_MOVE}"
    config = load_run_config(
        [
            "puzzle/best",
            size,
            f"task.grids={grids}",
            optimiser,
            f"method={{decoder: hungarian, precision: {precision}}}",
        ]
    )
    rng, records = np.random.default_rng(0), list(open_source("bundled:train", "puzzle"))
    cases = (case for record in (records * 2)[: timer.size(1, 2, 12)] for case in config.task.cases(record, rng))
    examples = [example.shuffled(rng) for _, example in cases]
    ours: Any = config.build().to(timer.device)
    peers = {"padded": plain(config, ours, False)} | ({} if timer.small else {"compiled": plain(config, ours, True)})
    yield from _training_race(timer, config, examples, ours, peers)
    yield from _solving_races(timer, examples, ours, peers)


def _training_race(
    timer: Timer, config: RunConfig, examples: list[Example], ours: Any, peers: dict[str, Any]
) -> Iterator[Row]:
    """All have our optimiser, as torch's Muon launches more and takes no convolutions."""
    with TrainingFlops() as flops:
        ours(*collate(examples, timer.device))
    if timer.device.type == "cuda":
        use_graphs(ours)
    optimisers = {
        model: build_optimiser(
            {name: Fragment(one, one.shape) for name, one in model.named_parameters()}, config.train, timer.device
        )
        for model in (ours, *peers.values())
    }

    def step(model: nn.Module, exact: bool = False) -> Tensor:
        torch.manual_seed(0)
        with timer.autocast(exact):
            loss = model(*collate(examples, timer.device))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimisers[model].step()
        optimisers[model].zero_grad()
        return loss.detach()

    others, reference = (
        {name: partial(step, peer) for name, peer in peers.items()},
        partial(step, peers["padded"], True),
    )
    yield from timer.race("slot_step", partial(step, ours), others, reference, flops.total, least_rounds=5)


def _solving_races(timer: Timer, examples: list[Example], ours: Any, peers: dict[str, Any]) -> Iterator[Row]:
    """An untrained model's slots turn on rounding, so what is compared is how sure it ends."""
    sets = [example.given for example in examples[: timer.size(2, 4, 48)]]

    def solve(model: Any) -> float:
        return float(np.mean([one.confidence.mean() for one in model.eval().solve(model.pack(sets))]))

    others = {name: partial(solve, peer) for name, peer in peers.items()}
    yield from timer.race("slot_solve", partial(solve, ours), others, memory=False)
