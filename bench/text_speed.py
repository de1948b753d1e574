"""Time and memory on short texts and a long one: python -m bench.text_speed MODEL SHARDS [KEY=VALUE]...

The short texts are the first that have five sentences. The long one is made of as many of those as it takes.
"""

import resource
import sys
import time
from itertools import chain, islice
from statistics import median

import torch

import posdiff
from posdiff.io.sources import open_source
from posdiff.nn.hardware import tune_process
from posdiff.sequence.sentences import stored_sentences

SHORT, LONG, TEXTS = 5, 50, 20


def main(model: str, shards: str, *overrides: str) -> None:
    tune_process()
    solver = posdiff.load(model, device="cpu", overrides=overrides)
    texts = map(stored_sentences, open_source(shards, "sentences"))
    first, *short = islice((text for text in texts if len(text) == SHORT), TEXTS + 1)
    solver.solve(first)  # which loads the base models
    print(f"{torch.get_num_threads()} thread(s)")
    for group in (short, [[*chain(*short)][:LONG]]):
        times = []
        for text in group:
            start = time.perf_counter()
            solver.solve(text)
            times.append(time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{len(group)} of {len(group[0])} sentences: median {median(times):.2f} s, most {max(times):.2f} s",
            end=", ",
        )
        print(f"peak of the process {peak:.2f} GiB")


if __name__ == "__main__":
    main(*sys.argv[1:])
