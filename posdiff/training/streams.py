"""The data is fixed first, and dealt to ranks second.

A step takes a micro-batch from each stream. A stream takes its micro-batches from its partitions in turn, so that
several workers can serve it. Samples and augmentation follow from the seed and a partition's position, and noise from
the seed, the stream and the step. With `train.global_budget`, none of that knows of ranks or workers.
"""

import numpy as np

from posdiff.config.run import RunConfig
from posdiff.io.partition import Cursor, Position

Stream = list[tuple[int, Position]]  # each partition's number and position, the one whose turn it is first

PARTITIONS_PER_STREAM = 12  # divides among 1, 2, 3, 4 or 6 workers


def stream_count(config: RunConfig, ranks: int) -> int:
    return -(-config.train.global_budget // config.data.budget) if config.train.global_budget else ranks


def micro_budget(config: RunConfig) -> int:
    """Never above `data.budget`."""
    total = config.train.global_budget
    return total // stream_count(config, 1) if total else config.data.budget


def micro_batches_per_rank(config: RunConfig, ranks: int) -> int:
    return -(-stream_count(config, ranks) // ranks) * config.train.accumulate


def fresh_streams(config: RunConfig, ranks: int, epoch: int = 0) -> list[Stream]:
    each = PARTITIONS_PER_STREAM if config.train.global_budget else max(1, config.data.workers)
    start = (Cursor(epoch),) * len(config.data.weights or [1])
    return [[(stream * each + at, start) for at in range(each)] for stream in range(stream_count(config, ranks))]


def noise_seed(config: RunConfig, stream: int, step: int) -> int:
    return int(np.random.default_rng([config.seed, stream, step]).integers(2**63))
