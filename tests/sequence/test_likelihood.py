import random
from itertools import permutations

import numpy as np
import pytest
import torch

import posdiff
from posdiff.config.model_file import find_model, read_models
from posdiff.core.calibration import chances, factor
from posdiff.io import pulse
from posdiff.sequence.likelihood import prefixes
from posdiff.sequence.likelihood.choice import chosen
from posdiff.sequence.likelihood.search import affordable, log_likelihoods
from support import NOUNS, VERBS, story, succeed

TEXT = ["first the cat ran .", "the dog sat .", "then the hen hid the goat .", "later ."]
ORDERS = list(permutations(range(4)))


def load(corpus, *overrides, family="llama"):
    return posdiff.load(
        "likelihood", device="cpu", overrides=[f"method.model={corpus.causal_model(family)}", *overrides]
    )


def whole_text_likelihoods(method, sentences, orders):
    """By the model's own loss, on the joined text."""
    found = []
    for order in orders:
        joined = " ".join(sentences[index] for index in order)
        ids = torch.tensor([[0, *method.tokenizer(joined, add_special_tokens=False)["input_ids"]]])
        found.append(-method.reader.network(ids, labels=ids).loss.item() * (ids.shape[1] - 1))
    return found


def count_tokens(method):
    method.reader.read([prefixes.Prefix([1], prefixes.Prefix([0]))])  # past its check of itself
    counts = []
    method.reader.network.register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel()))
    return counts


@pytest.mark.parametrize("family", ["llama", "gpt2", "bloom", "mamba", "mistral", "gpt_neo"])
@pytest.mark.parametrize("tokens_per_pass", [512, 12])
def test_any_causal_model_gives_the_likelihood_of_the_whole_text(corpus, monkeypatch, family, tokens_per_pass):
    monkeypatch.setattr(prefixes, "_TOKENS_PER_PASS", tokens_per_pass)
    method = load(corpus, family=family).method
    found = log_likelihoods(method.reader, method.text(TEXT), ORDERS)
    assert found == pytest.approx(whole_text_likelihoods(method, TEXT, ORDERS), abs=2e-3)
    assert method.reader._shares_prefixes == (family in ("llama", "gpt2"))


def test_an_order_that_was_not_proposed_is_scored_as_the_proposals_were(corpus):
    rerank = f"rerank={{kind: likelihood, model: '{corpus.causal_model()}', prior: 1.4, proposals: %d}}"
    few, many = (posdiff.load(corpus.model("sentences/cpu"), overrides=[rerank % count]) for count in (2, 24))
    scores = {tuple(slots): score for slots, score in many.solve(TEXT, orders=24).alternatives}
    for solver in (few, many):
        solution = solver.solve(TEXT, orders=1)
        found = {slots: solver.log_odds(TEXT, solution, slots) for slots in scores}
        assert found == pytest.approx(
            {slots: own - scores[tuple(solution.slots)] for slots, own in scores.items()}, abs=1e-3
        )
    alone, wanted = load(corpus), whole_text_likelihoods(load(corpus).method, TEXT, ORDERS)
    solution = alone.solve(TEXT)
    gap = wanted[0] - wanted[ORDERS.index(tuple(solution.slots.argsort()))]
    assert alone.log_odds(TEXT, solution, range(4)) == pytest.approx(gap, abs=2e-3)


def test_each_shared_beginning_is_read_once_in_passes_of_like_size(corpus, monkeypatch):
    monkeypatch.setattr(prefixes, "_TOKENS_PER_PASS", 250)
    method = load(corpus).method
    counts, text = count_tokens(method), method.text(TEXT)
    log_likelihoods(method.reader, text, ORDERS)
    assert sum(counts) == (1 + 3 + 6 + 6) * sum(map(len, text.followers))
    assert counts == pytest.approx([sum(counts) / 2] * 2, abs=max(map(len, text.followers)))
    assert affordable(text, ORDERS, sum(counts)) == ORDERS
    assert affordable(text, ORDERS, sum(counts) - 1) == ORDERS[:-1]
    assert affordable(text, ORDERS, 1) == ORDERS[:1]


@pytest.mark.parametrize("pins", [{}, {2: 0}, {0: -1, 3: 1}])
def test_a_wide_beam_finds_the_likeliest_order_that_the_pins_allow(corpus, pins):
    solver = load(corpus, "method.beam=24")
    allowed = [order for order in ORDERS if all(order[rank] == element for element, rank in pins.items())]
    expected = np.array(whole_text_likelihoods(solver.method, TEXT, allowed))
    solution = solver.solve(TEXT, pins=pins, orders=24)
    assert tuple(solution.slots.argsort()) == allowed[expected.argmax()]
    assert [score for _, score in solution.alternatives] == pytest.approx(sorted(expected)[::-1], abs=2e-3)
    shares = np.exp(expected) / np.exp(expected).sum()
    np.testing.assert_allclose(solution.confidence, shares @ (np.argsort(allowed) == solution.slots), atol=2e-3)


def test_a_long_text_narrows_the_search_to_its_budget_of_work(corpus):
    solver = load(corpus, "method.work=3000")
    counts, text = count_tokens(solver.method), [f"the {noun} {verb} ." for noun in NOUNS for verb in VERBS]
    assert sorted(solver.solve(text).slots) == list(range(48))
    assert 1500 < sum(counts) <= 3000
    with pytest.raises(posdiff.InputError, match="300 sentences do not fit the 1024 tokens"):
        load(corpus, family="gpt2").solve(["the cat ."] * 300)


@pytest.mark.parametrize("name", ["sentences/cpu", "sort_story/pairwise"])
def test_reranking_chooses_the_likeliest_of_another_models_best_orders(corpus, name):
    rerank = [f"rerank={{kind: likelihood, model: '{corpus.causal_model()}', proposals: 6}}"]
    alone, joined, trusting = (
        posdiff.load(corpus.model(name), device="cpu", overrides=overrides)
        for overrides in ([], rerank, [*rerank, "rerank.prior=1e6"])
    )
    proposed = [tuple(slots.argsort()) for slots, _ in alone.solve(TEXT, orders=6).alternatives]
    best = proposed[np.argmax(whole_text_likelihoods(joined.method.scorer, TEXT, proposed))]
    assert tuple(joined.solve(TEXT).slots.argsort()) == best != proposed[0]
    assert tuple(trusting.solve(TEXT).slots.argsort()) == proposed[0]
    assert joined.solve(TEXT, pins={3: 0}).slots[3] == 0
    assert joined.solve(TEXT[:1]).slots.tolist() == [0]


def reranked(corpus, *overrides):
    rerank = f"rerank={{kind: likelihood, model: '{corpus.causal_model()}'}}"
    return posdiff.load(corpus.model("sentences/cpu"), device="cpu", overrides=[rerank, *overrides])


def test_a_reranked_orders_score_joins_its_likelihood_per_token_with_the_proposers_score(corpus):
    solver = reranked(corpus, "rerank.weight=5", "rerank.prior=2")
    proposed = posdiff.load(corpus.model("sentences/cpu"), device="cpu").solve(TEXT, orders=20).alternatives
    likelihoods = whole_text_likelihoods(solver.method.scorer, TEXT, [slots.argsort() for slots, _ in proposed])
    mean_tokens = len(" ".join(TEXT).split()) / len(TEXT)
    expected = [5 * value / mean_tokens + 2 * score for value, (_, score) in zip(likelihoods, proposed, strict=True)]
    found = [score for _, score in solver.solve(TEXT, orders=20).alternatives]
    assert found == pytest.approx(sorted(expected)[::-1], abs=5e-3)


def test_the_nearest_order_need_not_be_the_likeliest():
    scores = {(0, 1, 2): np.log(0.4), (2, 1, 0): np.log(0.32), (2, 0, 1): np.log(0.28)}
    assert chosen(scores, 0, "likeliest").slots.tolist() == [0, 1, 2]
    nearest = chosen(scores, 3, "nearest")  # the expected ranks are 0.92, 1.28 and 0.8
    assert [tuple(slots.argsort()) for slots, _ in nearest.alternatives] == [(2, 0, 1), (0, 1, 2), (2, 1, 0)]
    assert nearest.slots.tolist() == [1, 2, 0]
    assert nearest.confidence == pytest.approx([0.28, 0.28, 0.6])


def test_an_unread_order_counts_towards_the_expected_ranks_but_is_not_chosen():
    scores = {(0, 1, 2): np.log(0.2), (1, 2, 0): np.log(0.1)}
    solution = chosen(scores, 3, "nearest", {(2, 1, 0): np.log(0.7)})
    assert [tuple(slots.argsort()) for slots, _ in solution.alternatives] == [(1, 2, 0), (0, 1, 2)]
    assert solution.confidence == pytest.approx([0.8, 0.1, 0.1])


def test_choosing_the_nearest_reads_no_more_and_keeps_the_pins(corpus):
    solvers = [reranked(corpus, f"rerank={{proposals: 3, choice: {choice}}}") for choice in ("likeliest", "nearest")]
    counts = [count_tokens(solver.method.scorer) for solver in solvers]
    likeliest, nearest = (solver.solve(TEXT, orders=24) for solver in solvers)
    assert counts[0] == counts[1]
    assert {tuple(one.slots) for one in likeliest.alternatives} == {tuple(one.slots) for one in nearest.alternatives}
    assert solvers[1].solve(TEXT, pins={3: 0}).slots[3] == 0


def test_each_reranked_text_is_a_sign_of_progress(corpus):
    solver = reranked(corpus)
    sets = [solver.task.accept(TEXT, None, False)] * 3
    before = pulse.count()
    solver.solve_sets(sets)
    assert pulse.count() >= before + len(sets)


@pytest.mark.parametrize(("sentences", "work", "most"), [(4, 1000, 3 * 4**2), (8, 1000, 3 * 8**2), (8, 100, 100)])
def test_rerankings_work_grows_with_the_pairs_up_to_its_limit(corpus, sentences, work, most):
    solver = reranked(corpus, "rerank.work_per_pair=3", f"rerank.work={work}")
    counts = count_tokens(solver.method.scorer)
    solver.solve([f"the {noun} ran ." for noun in NOUNS[:sentences]])
    assert most - 4 * sentences < sum(counts) <= most


def test_with_work_for_one_order_the_proposal_stands_unread(corpus):
    solver = reranked(corpus, "rerank.work=1")
    counts = count_tokens(solver.method.scorer)
    proposed = posdiff.load(corpus.model("sentences/cpu"), device="cpu").solve(TEXT, orders=3)
    solution = solver.solve(TEXT, orders=3)
    assert solution.slots.tolist() == proposed.slots.tolist()
    listed, expected = ([slots.tolist() for slots, _ in own.alternatives] for own in (solution, proposed))
    assert listed == expected
    assert len(listed) == 3
    assert not counts
    assert solution.confidence.argsort().tolist() == proposed.confidence.argsort().tolist()


def test_confidence_needs_both_the_proposer_and_the_language_model_to_be_sure(corpus):
    sure, unsure = np.ones(5), np.full(5, 0.3)
    weights = read_models(find_model("text"))[1]["calibration"]["reranked"]
    both, judge, proposer = (
        chances([factor(5, judged, proposed, proposed.mean())], weights)[0]
        for judged, proposed in [(sure, sure), (sure, unsure), (unsure, sure)]
    )
    assert both > 0.8
    assert judge < 0.5
    assert proposer < both
    assert reranked(corpus).solve(TEXT[:1]).confidence == pytest.approx([1])


def test_it_votes(corpus, tmp_path):
    (config := tmp_path / "judge.yaml").write_text(
        f"task: {{kind: sentences}}\nmethod: {{kind: likelihood, model: '{corpus.causal_model()}'}}\n"
    )
    trained = [corpus.model(name) for name in ("sort_story/unary", "sort_story/pairwise")]
    succeed("vote", config, *trained, "--out", tmp_path / "all.safetensors")
    solution = posdiff.load(tmp_path / "all.safetensors", device="cpu").solve(story(random.Random(7)))
    np.testing.assert_allclose(9 * solution.confidence, (9 * solution.confidence).round())


@pytest.mark.parametrize(
    ("model", "override", "message"),
    [
        ("puzzle", "rerank.kind=likelihood", "re-ranker 'likelihood' cannot read"),
        ("random", "rerank.kind=random", "cannot re-rank"),
        ("likelihood", "method.model=/no/such/folder", r"(?s)no/such/folder.*method\.model=FOLDER"),
    ],
)
def test_what_cannot_work_is_named(model, override, message):
    with pytest.raises(posdiff.InputError, match=message):
        posdiff.load(model, overrides=[override])
