"""How far the losses on other ranks are from those of one, in fp32: python -m bench.any_ranks"""

import tempfile
from pathlib import Path

from bench.launching import deepspeed
from posdiff.io.run_folder import RunFolder

STEPS = 12
SETTINGS = [
    "train.py", "puzzle/demo", "data={budget: 72, val: null, test: null}", "task.grids=[4x4,6x6]",
    "train={global_budget: 288, precision: fp32, log_every: 1, warmup_steps: 4, decay: none, test_untrained: false}",
]  # fmt: skip
RUNS = ([(2, 2)], [(3, 3)], [(3, 3), (2, 1), (1, 0)])  # each part's ranks and ZeRO stage


def losses(parts: list[tuple[int, int]]) -> list[float]:
    with tempfile.TemporaryDirectory() as out:
        for number, (ranks, stage) in enumerate(parts, 1):
            steps = STEPS * number // len(parts)
            deepspeed(ranks, [*SETTINGS, f"train.zero={stage}", f"train.steps={steps}", f"out={out}"])
        return [row["loss"] for row in RunFolder(Path(out)).rows() if "loss" in row]


if __name__ == "__main__":
    alone = losses([(1, 0)])
    for run in RUNS:
        gap = max(abs(ours / theirs - 1) for ours, theirs in zip(losses(run), alone, strict=True))
        print(f"{', then '.join(f'{ranks} rank(s) under ZeRO {stage}' for ranks, stage in run)}: within {gap:.1e}")
