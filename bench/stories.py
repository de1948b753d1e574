"""What captions and pictures each add: python -m bench.stories MODEL SHARDS[@FIRST] [PART]... [KEY=VALUE]...

A part is both, text or pictures. Shards of sentences count as stories with no pictures. Intervals resample whole books.
"""

import sys
import time
from itertools import islice

import numpy as np

import posdiff
from posdiff.core.calibration import calibration_error
from posdiff.core.task import Record
from posdiff.evaluation.intervals import estimate
from posdiff.io.shards import metadata
from posdiff.io.sources import open_source
from posdiff.nn.hardware import tune_process
from posdiff.sequence.metrics import order_scores
from posdiff.sequence.sentences import stored_sentences
from posdiff.sequence.story import Page, StoryTask

PARTS = {"both": (True, True), "text": (False, True), "pictures": (True, False)}


def pages_of(record: Record, with_pictures: bool, with_text: bool) -> list[Page]:
    """An element that has only the other part keeps it."""
    has_pictures = any(name[0].isdigit() for name in record)
    pages = StoryTask().elements(record) if has_pictures else [(None, one) for one in stored_sentences(record)]
    return [
        (image if with_pictures or not text else None, text if with_text or not image else None)
        for image, text in pages
    ]


def main(model: str, request: str, *rest: str) -> None:
    tune_process()
    solver, (shards, _, first) = (
        posdiff.load(model, overrides=[one for one in rest if "=" in one]),
        request.partition("@"),
    )
    records, spearman = list(islice(open_source(shards, None), int(first) if first else None)), {}
    books = [str(metadata(record).get("group", number)) for number, record in enumerate(records)]
    for part in [word for word in rest if word in PARTS] or ["both"]:
        began = time.perf_counter()
        solutions = [solver.solve(pages_of(record, *PARTS[part])) for record in records]  # the listing tells it nothing
        seconds, truths = (time.perf_counter() - began) / len(records), [np.sort(one.slots) for one in solutions]
        scores = [order_scores(one.slots, truth) for one, truth in zip(solutions, truths, strict=True)]
        spearman[part], right = (
            [one["spearman"] for one in scores],
            np.concatenate([one.slots for one in solutions]) == np.concatenate(truths),
        )
        error = calibration_error(np.concatenate([one.confidence for one in solutions]), right)
        means = {
            name: estimate([one[name] for one in scores], books) for name in ("spearman", "pairwise", "distance", "pmr")
        }
        shown = ", ".join("{} {:.3f} [{:.3f}, {:.3f}]".format(name, *mean) for name, mean in means.items())
        print(f"{part}, {len(records)}: {shown}, calibration error {error:.3f}, {seconds:.2f} s", flush=True)
    if {"both", "text"} <= spearman.keys():
        pairs = zip(spearman["both"], spearman["text"], strict=True)
        gains = [both._replace(value=both.value - text.value) for both, text in pairs]
        print("gain of the pictures {:.3f} [{:.3f}, {:.3f}]".format(*estimate(gains, books)))


if __name__ == "__main__":
    main(*sys.argv[1:])
