from contextlib import closing
from itertools import islice, takewhile

import pytest

from posdiff.config.loading import load_run_config
from posdiff.io.partition import Cursor, Partition
from posdiff.io.shards import name_of
from posdiff.io.sources import open_source
from posdiff.training.loader import Loader
from posdiff.training.streams import fresh_streams
from support import loader_of


@pytest.fixture(scope="module")
def source(corpus):
    return open_source(str(corpus.puzzles), "puzzle")  # 11 records in shards of 4, 4 and 3


def epoch_of(partition, source, epoch):
    return [
        record["__key__"]
        for record, _, _ in takewhile(lambda one: one[2].epoch == epoch, partition.records(source, Cursor(epoch)))
    ]


@pytest.mark.parametrize("partitions", [1, 2, 5, 16])
def test_every_record_comes_once_an_epoch_in_a_new_order_and_in_equal_shares(source, partitions):
    epochs = [
        [epoch_of(Partition(index, partitions, 0, 3), source, epoch) for index in range(partitions)]
        for epoch in range(3)
    ]
    for shares in epochs:
        assert sorted(key for share in shares for key in share) == [record["__key__"] for record in source]
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert epochs[0] != epochs[1] != epochs[2]


def test_a_partition_resumes_anywhere_with_the_same_randomness(source):
    def taken(cursor, count):
        return [
            (record["__key__"], rng.random(), after)
            for record, rng, after in islice(Partition(1, 2, 7, 2).records(source, cursor), count)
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

    with closing(loader_of(config, source)) as loader:
        texts(loader, 3)
        state, expected = list(loader.streams.values()), texts(loader, 20)
    with closing(Loader(config, source, state, 0, 1)) as resumed:
        assert texts(resumed, 20) == expected
    tokens = [sum(len(sentence.split()) + 2 for text in batch for sentence in text) for batch in expected]
    assert 80 - 35 < min(tokens) <= max(tokens) <= 80
    assert any(text[0].split()[0] != "first" for batch in expected for text in batch)


def test_sources_are_mixed_by_their_weights_whatever_their_sizes_and_resume_anywhere(corpus):
    sources = open_source(
        [f"{corpus.puzzles}/shard-00000{{0,1}}.tar", f"{corpus.puzzles}/shard-000002.tar"], None
    ).by_name()

    def taken(position, count):
        mixed = islice(Partition(0, 1, 0, 4).mixed(sources, [1, 3], position), count)
        return [(name_of(record), rng.random(), after) for record, rng, after in mixed]

    unbroken = taken((Cursor(), Cursor()), 400)
    assert sum(name in ("8.png", "9.png", "10.png") for name, _, _ in unbroken) == pytest.approx(300, abs=25)
    assert taken(unbroken[99][2], 20) == unbroken[100:120]


def test_a_step_is_the_same_for_any_ranks_and_workers(corpus, source):
    def steps(ranks, workers):
        config, found = load_run_config([*corpus.puzzle_run(), "train.global_budget=70", f"data.workers={workers}"]), {}
        for rank in range(ranks):
            with closing(Loader(config, source, fresh_streams(config, ranks), rank, ranks)) as loader:
                for step, stream in ((step, stream) for step in range(14) for stream in loader.streams):
                    found[step, stream] = [example.given.elements.tobytes() for example in loader.take().examples]
        return found

    assert len(alone := steps(1, 0)) == 14 * 3
    assert alone == steps(2, 5) == steps(4, 1)
