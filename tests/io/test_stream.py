from contextlib import closing
from itertools import islice, takewhile

import pytest

from posdiff.config.loading import load_run_config
from posdiff.io.sources import open_source
from posdiff.io.stream import Cursor, Lane
from posdiff.training.loader import Loader


@pytest.fixture(scope="module")
def source(corpus):
    return open_source(str(corpus.puzzles), "puzzle")  # 11 records in shards of 4, 4 and 3


def epoch_of(lane, epoch):
    return [
        record["__key__"] for record, _, _ in takewhile(lambda one: one[2].epoch == epoch, lane.records(Cursor(epoch)))
    ]


@pytest.mark.parametrize("lanes", [1, 2, 5, 16])
def test_every_record_comes_once_an_epoch_in_a_new_order_and_in_equal_shares(source, lanes):
    epochs = [[epoch_of(Lane(source, index, lanes, 0, 3), epoch) for index in range(lanes)] for epoch in range(3)]
    for shares in epochs:
        assert sorted(key for share in shares for key in share) == [record["__key__"] for record in source]
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert epochs[0] != epochs[1] != epochs[2]


def test_a_lane_resumes_anywhere_with_the_same_randomness(source):
    def taken(cursor, count):
        return [
            (record["__key__"], rng.random(), after)
            for record, rng, after in islice(Lane(source, 1, 2, 7, 2).records(cursor), count)
        ]

    unbroken = taken(Cursor(), 15)
    for index in range(14):
        assert taken(unbroken[index][2], 14 - index) == unbroken[index + 1 :]


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_keep_to_the_token_budget_and_resume_between_workers(corpus, workers):
    config = load_run_config([*corpus.text_run(), f"data.workers={workers}", "data.budget=80", "data.shuffle=5"])
    source = open_source(config.data.train, "sentences")

    def texts(loader, count):
        return [[list(example.given.elements) for example in loader.take().examples] for _ in range(count)]

    with closing(Loader(config, source, [(lane, Cursor()) for lane in range(max(workers, 1))], 1)) as loader:
        texts(loader, 3)
        state, expected = list(loader.lanes), texts(loader, 20)
    with closing(Loader(config, source, state, 1)) as resumed:
        assert texts(resumed, 20) == expected
    tokens = [sum(len(sentence.split()) + 2 for text in batch for sentence in text) for batch in expected]
    assert 80 - 35 < min(tokens) <= max(tokens) <= 80
    assert any(text[0].split()[0] != "first" for batch in expected for text in batch)
