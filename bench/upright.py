"""Fits the probe that stands pictures upright, or scores it:

python -m bench.upright fit|score SHARDS[@ABOUT_SO_MANY]...
"""

import sys
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from posdiff.io.images import record_image
from posdiff.io.sources import open_source
from posdiff.nn.hardware import has_fast_bf16, tune_process
from posdiff.puzzle import upright

WEIGHT_DECAY = 0.5


def features_of(request: str) -> Tensor:
    """[pictures, 4, width]"""
    shards, _, first = request.partition("@")
    source = open_source(shards, "puzzle")
    records = islice(source, 0, None, max(1, len(source) // int(first or len(source))))
    with torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bf16(torch.device("cpu"))):
        pictures = (np.array(record_image(record, upright.BACKBONE.size)) for record in records)
        return torch.from_numpy(np.array(list(map(upright.features, pictures))))


def fitted(features: Tensor, weight_decay: float = WEIGHT_DECAY) -> Tensor:
    """The first of each picture's four views is to win their softmax."""
    features = features - features.mean(1, keepdim=True)
    spread, probe = features.std((0, 1)), torch.zeros(features.shape[2], requires_grad=True)
    optimiser, scaled = torch.optim.LBFGS([probe], max_iter=100, line_search_fn="strong_wolfe"), features / spread

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = -F.log_softmax(scaled @ probe, 1)[:, 0].mean() + weight_decay * probe.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return probe.detach() / spread


def main(command: str, requests: Sequence[str]) -> None:
    tune_process()
    if command == "fit":
        return np.save(upright.PROBE, fitted(torch.cat(list(map(features_of, requests)))).numpy())
    for request in requests:
        scores = features_of(request).numpy() @ np.load(upright.PROBE)
        print(f"{request}: {(scores.argmax(1) == 0).mean():.1%} of {len(scores)} pictures upright")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
