"""The six text systems of Positional Diffusion's Table 3."""

import json
import random
import shutil
from itertools import permutations

import numpy as np
import pytest
import torch

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.core.sets import Example
from posdiff.nn.batch import SetBatch, collate
from posdiff.sequence.baselines.b_tsort import topological_slots
from posdiff.sequence.baselines.bart_seq2seq import matched
from posdiff.sequence.metrics import order_scores
from support import NOUNS, VERBS, fit

# Steps to fit, and sizes.
SYSTEMS = {
    "b_tsort": (150, ["method.pairs=3"]),
    "ranktxnet": (100, []),
    "berson": (100, []),
    "tgcm": (150, ["method={width: 32, topics: 4, dropout: 0}", "encoder={width: 16, dropout: 0}"]),
    "rebart": (300, []),
    "bart_seq2seq": (200, []),
}
_words = iter(random.Random(0).sample([f"{noun} {verb} ." for noun in NOUNS for verb in VERBS], 9))
TEXTS = [Example.in_order([next(_words) for _ in range(size)]) for size in (2, 3, 4)]


def built(name, corpus, *overrides):
    model = corpus.language_model("bart" if "bart" in name else "bert")
    config = load_run_config([f"baselines/{name}_cpu", f"encoder.model={model}", *SYSTEMS[name][1], *overrides])
    torch.manual_seed(0)
    method = config.build("torch")
    method.load_pretrained()
    return posdiff.Solver(config.task, method.eval())


@pytest.mark.parametrize("name", SYSTEMS)
def test_overfits_a_few_texts_and_orders_each_however_it_is_shuffled(corpus, name):
    method, rng = built(name, corpus).method, np.random.default_rng(0)
    fit(method, lambda: [text.shuffled(rng) for text in TEXTS * 4], SYSTEMS[name][0], lr=2e-3)
    examples = [text.shuffled(rng) for text in TEXTS * 3]
    solutions = method.solve(SetBatch([one.given for one in examples]), 3)
    assert [one.slots.tolist() for one in solutions] == [one.answer.slots.tolist() for one in examples]
    assert all(one.alternatives[0].slots.tolist() == one.slots.tolist() for one in solutions)


@pytest.mark.parametrize("name", SYSTEMS)
def test_every_saved_weight_trains_even_beside_a_lone_sentence(corpus, name):
    method = built(name, corpus).method.train()
    method(*collate([Example.in_order(["the cat ."]), *TEXTS])).backward()
    gradients = {key: weight.grad for key, weight in method.named_parameters()}
    assert gradients.keys() == method.state_dict().keys()
    assert [key for key, gradient in gradients.items() if gradient is None or not gradient.isfinite().all()] == []


@pytest.mark.parametrize("name", ["ranktxnet", "berson", "tgcm", "rebart"])
def test_padding_changes_no_texts_loss(corpus, name):
    method = built(name, corpus).method
    assert method(*collate(TEXTS)).item() == pytest.approx(sum(method(*collate([one])).item() for one in TEXTS), 1e-4)


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("text", [["the cat ."], ["the cat ."] * 3, ["the cat " * 2000, "first"], ["dog ."] * 30])
def test_awkward_texts_get_a_valid_order(corpus, name, text):
    solution = built(name, corpus).solve(text, orders=2)
    assert sorted(solution.slots) == list(range(len(text)))
    assert ((solution.confidence >= 0) & (solution.confidence <= 1)).all()


@pytest.mark.parametrize("name", ["berson", "tgcm", "rebart"])
def test_a_wide_beam_ranks_every_order_by_the_loss_that_training_would_give_it(corpus, name):
    method, (given, answer) = built(name, corpus, "method.beam=24").method, TEXTS[2]
    method.extra_loss = lambda *_: 0
    found = {tuple(slots): score for slots, score in method.solve(SetBatch([given]), 24)[0].alternatives}
    truths = {slots: Example(given, answer.reordered(np.array(slots))) for slots in permutations(range(4))}
    expected = {slots: -method(*collate([example])).item() * 3 / 4 for slots, example in truths.items()}
    assert found == pytest.approx(expected, abs=1e-4)
    assert list(found.values()) == sorted(found.values(), reverse=True)


@pytest.mark.parametrize("dropout", [True, False])
def test_a_models_own_dropout_can_be_turned_off(corpus, tmp_path, dropout):
    model = shutil.copytree(corpus.language_model("bart"), tmp_path / "bart")
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | {"dropout": 0.5}))
    method = built("rebart", corpus, f"encoder.model={model}", f"encoder.dropout={dropout}").method.train()
    assert (method(*collate(TEXTS)).item() != method(*collate(TEXTS)).item()) == dropout


def test_added_tokens_start_near_barts_own(corpus):
    bart = built("bart_seq2seq", corpus).method.encoder
    bart.added.weight.data.zero_()
    bart.load_pretrained()
    tokenizer = bart.language_model.tokenizer
    own = tokenizer.convert_tokens_to_ids(["<s>", "</s>", "</s>"])
    assert torch.equal(bart.added.weight, bart.network.shared.weight[own])


def test_ranktxnets_loss_is_listmle(corpus):
    method, example = built("ranktxnet", corpus).method, TEXTS[2].shuffled(np.random.default_rng(1))
    scores = torch.tensor([0.3, -1.0, 2.0, 0.5])
    method._scores = lambda _: scores
    in_order = scores[np.argsort(example.answer.slots)]
    expected = sum(in_order[k:].logsumexp(0) - in_order[k] for k in range(4))
    torch.testing.assert_close(method(*collate([example])), expected)


def test_b_tsort_cuts_cycles_without_help_from_the_answer():
    """With one verdict in ten wrong, numbering by true position would score 0.92."""
    rng, taus = np.random.default_rng(0), {"shuffled": [], "leaked": []}
    for _ in range(1500):
        wrong = np.triu(rng.random((6, 6)) < 0.1, 1)
        for name, true in (("shuffled", rng.permutation(6)), ("leaked", np.arange(6))):
            slots = topological_slots((true[:, None] < true) ^ (wrong | wrong.T))
            taus[name].append(order_scores(slots, true)["tau"].value)
    assert [np.mean(own) for own in taus.values()] == pytest.approx([0.65, 0.92], abs=0.04)


def test_b_tsort_that_knows_nothing_scores_at_chance_on_texts_in_true_order(corpus):
    solver = built("b_tsort", corpus)
    solver.method._logits = lambda batch, pairs: torch.randn(pairs.shape[1], 2)
    orders = [solver.solve([f"{number}, {at}" for at in range(5)]).slots for number in range(400)]
    assert abs(np.mean([order_scores(slots, np.arange(5))["tau"].value for slots in orders])) < 0.07


def test_written_text_is_matched_despite_slips_repeats_and_omissions():
    sentences = [[1, 2, 3, 4, 5, 6], [7, 8, 9], [20, 21, 22], [10], [1, 2, 11, 12, 13]]
    solution = matched(sentences, [1, 2, 11, 12, 13, 7, 8, 9, 1, 2, 3, 4, 99, 6, 10, 7, 8, 9], orders=0)
    assert solution.slots.tolist() == [2, 1, 4, 3, 0]
    assert solution.confidence.tolist() == pytest.approx([0.6, 1, 0, 1, 1])


@pytest.mark.parametrize(
    ("name", "override", "message"),
    [
        ("b_tsort", "encoder={kind: text, model: any}", "needs encoder.kind=finetuned"),
        ("rebart", "encoder.model={bert}", "needs a BART"),
        ("berson", "encoder.model={bart}", "no pooler"),
        ("rebart", "method.markers=3", "4 sentences, but method.markers is 3"),
    ],
)
def test_what_cannot_work_is_named(corpus, name, override, message):
    for family in ("bert", "bart"):
        override = override.replace(f"{{{family}}}", str(corpus.language_model(family)))
    with pytest.raises(posdiff.InputError, match=message):
        built(name, corpus, override).solve(TEXTS[2].given.elements)
