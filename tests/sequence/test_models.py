import importlib
import random

import numpy as np
import pytest
import torch
from huggingface_hub import utils as hub_utils

import posdiff
from posdiff.config.loading import load_run_config
from posdiff.config.model_file import StoredModel, read_models, write_model
from posdiff.core.method import Method
from posdiff.core.sets import Example, Ranked, Solution
from posdiff.evaluation.feature_cache import with_features
from posdiff.io.examples import training_example
from posdiff.io.sources import open_source
from posdiff.nn import hardware
from posdiff.nn.batch import SetBatch
from posdiff.sequence.encoders import language_model
from posdiff.sequence.encoders.language_model import LanguageModel, quiet_transformers
from posdiff.sequence.encoders.tuned import TextConfig
from posdiff.sequence.voting import Voting
from posdiff.training.preparation import initial_model
from support import page, story, succeed

MODELS = ["sentences/cpu", "sort_story/unary", "sort_story/pairwise", "sort_story/npe"]
TEXT = story(random.Random(7))
ORDER = [3, 0, 4, 2, 1]


def batch_of(*texts):
    return SetBatch([Example.in_order(text).given for text in texts])


@pytest.fixture(scope="module", params=[*MODELS, "voting"])
def solver(request, corpus):
    if request.param != "voting":
        return posdiff.load(corpus.model(request.param), device="cpu")
    succeed("vote", *map(corpus.model, MODELS), "--out", corpus.folder / "voting.safetensors")
    return posdiff.load(corpus.folder / "voting.safetensors", device="cpu")


def test_orders_an_unseen_text_and_ranks_other_orders(solver):
    solution = solver.solve([TEXT[index] for index in ORDER], orders=3)
    assert solution.slots.tolist() == solution.alternatives[0].slots.tolist() == ORDER
    assert len({tuple(one.slots) for one in solution.alternatives}) == 3
    assert ((solution.confidence > 0) & (solution.confidence <= 1)).all()


def test_pins_hold_in_every_order_and_the_rest_close_up(solver):
    solution = solver.solve(TEXT, pins={4: 0}, orders=5)
    assert solution.slots.tolist() == [1, 2, 3, 4, 0]
    assert (solution.confidence[4], {one.slots[4] for one in solution.alternatives}) == (1, {0})
    assert len({tuple(one.slots) for one in solution.alternatives}) == len(solution.alternatives)


def test_diffusion_draws_a_pinned_sentence_to_its_place_as_it_samples(corpus):
    path = posdiff.load(corpus.model("sentences/cpu"), device="cpu").solve(TEXT, pins={0: -1}).path
    assert path[-1, 0, 1] == pytest.approx(4, abs=1e-4)


@pytest.mark.parametrize(
    ("pins", "message"),
    [({5: 0}, "5 elements"), ({0: -6}, "5 elements"), ({0: 4, 1: -1}, "one rank"), ({0: (1, 0)}, "whole")],
)
def test_bad_pins_are_named(pins, message):
    with pytest.raises(posdiff.InputError, match=message):
        posdiff.load("random").solve(TEXT, pins=pins)


def test_order_and_whitespace_of_the_input_change_nothing(solver):
    ambiguous = ["the cat ran .", "the dog sat .", "then the hen hid .", "the frog ate .", "the lion sang ."]
    plain = solver.solve(ambiguous)
    padded = solver.solve([f"{' ' * index}{ambiguous[index].replace(' ', '  ')}\t\u00a0" for index in ORDER])
    assert padded.slots.tolist() == plain.slots[ORDER].tolist()
    assert padded.confidence.tolist() == plain.confidence[ORDER].tolist()


def test_other_sets_in_the_batch_change_nothing(solver):
    others = ["the cat .", "the dog sat the dog sat the dog ."], story(random.Random(3))
    (alone,), (_, together, _) = (
        solver.method.solve(batch_of(TEXT)),
        solver.method.solve(batch_of(others[0], TEXT, others[1])),
    )
    assert together.slots.tolist() == alone.slots.tolist()
    np.testing.assert_allclose(together.confidence, alone.confidence, atol=0.05)


@pytest.mark.parametrize("family", ["bert", "bart"])
def test_sentences_of_like_length_share_a_pass_and_keep_their_states(corpus, family):
    model = LanguageModel(TextConfig(model=str(corpus.language_model(family))))
    sentences = ["cat " * words for words in (3, 60, 5, 4, 58, 2)]
    alone, shapes = [model.states([sentence])[0] for sentence in sentences], []
    model.network().register_forward_hook(lambda _, __, out: shapes.append(out.last_hidden_state.shape[:2]))
    for found, expected in zip(model.states(sentences), alone, strict=True):
        torch.testing.assert_close(found, expected, atol=0.05, rtol=0)
    assert shapes == [(3, len(alone[1])), (3, len(alone[3]))]


@pytest.mark.parametrize(
    "text",
    [
        ["the cat ."],
        ["the cat ."] * 4,
        ["the cat " * 2000, "first ."],
        [f"the {'cat ' * (n % 9)}{n}" for n in range(200)],
    ],
)
def test_awkward_texts_get_a_valid_order(solver, text):
    assert sorted(solver.solve(text, orders=2).slots) == list(range(len(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [([], "nothing"), ("one string", "nothing"), (["a", " "], "sentence 1 is empty"), ([1], "is a int"),
     (["a"] * 513, "limit"), (["a" * 20001], "characters in sentence 0")],
)  # fmt: skip
def test_bad_texts_name_their_cause(corpus, text, message):
    with pytest.raises(posdiff.InputError, match=message):
        posdiff.load(corpus.model(MODELS[1])).solve(text)


@pytest.mark.parametrize("name", [*MODELS, "story", "baselines/ranktxnet", "baselines/berson", "baselines/tgcm"])
def test_beneath_the_solvers_sorting_no_model_sees_the_order_of_its_input(corpus, monkeypatch, name):
    """Untrained, as a sure model would hide a leak. Noise is dealt by place in the input, so diffusion has none."""
    monkeypatch.setattr(hardware, "_cpu_info", dict)  # bf16 would round by order
    quiet = ["method.samples=1", "method.eta=0"] if name in ("sentences/cpu", "story") else []
    method = load_run_config([*(corpus.story_run() if name == "story" else corpus.text_run(name)), *quiet]).build()
    method.eval().load_pretrained()
    text = ["first the cat ran .", "the dog sat .", "then the hen hid .", "the frog ate the goat .", "later ."]
    given = Example.in_order([(page(at), one) for at, one in enumerate(text)] if name == "story" else text).given
    plain, mixed = (method.solve(SetBatch([one]), 3)[0] for one in (given, given.reordered(np.array(ORDER))))
    scores = [[score for _, score in solution.alternatives] for solution in (plain, mixed)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)
    assert mixed.slots.tolist() == plain.slots[ORDER].tolist()


def test_joint_encoding_sees_the_other_sentences_but_not_their_order(corpus):
    encoder = posdiff.load(corpus.model("sentences/cpu"), device="cpu").method.encoder.train()
    vectors = encoder(batch_of(TEXT)).vectors
    torch.testing.assert_close(encoder(batch_of([TEXT[i] for i in ORDER])).vectors, vectors[ORDER], atol=1e-4, rtol=0)
    assert not torch.allclose(encoder(batch_of(TEXT[:2])).vectors, vectors[:2], atol=1e-2)


@pytest.mark.parametrize("joint", [False, True])
def test_the_shortcut_to_first_tokens_changes_no_vector(corpus, joint):
    settings = {"model": str(corpus.language_model()), "new_layers": 2, "joint": joint}
    first, both = (TextConfig(**settings, pool=pool).build("torch") for pool in ("first", "both"))
    first.load_state_dict(both.state_dict())
    torch.testing.assert_close(first(batch_of(TEXT)).vectors, both(batch_of(TEXT)).vectors[:, first.width :])


@pytest.mark.parametrize("family", ["bert", "roberta", "bart", "distilbert"])
def test_tuned_layers_start_as_the_models_own(corpus, family):
    model = str(corpus.language_model(family))
    tuned, frozen = (TextConfig(model=model, tuned_layers=layers).build("torch") for layers in (1, 0))
    tuned.load_pretrained()
    got, expected = (encoder.eval()(batch_of(TEXT)).vectors for encoder in (tuned, frozen))
    torch.testing.assert_close(got, expected, atol=0.05, rtol=0)


def test_a_companion_adds_its_vectors_and_shares_the_cache_of_the_same_model_alone(corpus, monkeypatch):
    monkeypatch.chdir(corpus.language_model("bart").parent)
    alone = TextConfig(model="bart", pool="both", dropout=0.5)
    joined = TextConfig(model=str(corpus.language_model()), companion=alone).with_revisions().build("torch").eval()
    single = alone.with_revisions().build("torch").eval()
    monkeypatch.undo()
    vectors = joined(batch_of(TEXT)).vectors
    assert vectors.shape == (5, joined.width) == (5, 32 + 64)
    torch.testing.assert_close(vectors[:, 32:], single(batch_of(TEXT)).vectors)
    assert joined.frozen()[1].key == single.frozen()[0].key


def test_an_encoder_and_its_companion_warn_once_that_they_cut(corpus, caplog):
    short = {"model": str(corpus.language_model()), "max_tokens": 5}
    language_model._warn_of_cutting.cache_clear()
    TextConfig(**short, companion=TextConfig(**short, pool="both")).build("torch")(batch_of(TEXT))
    assert caplog.text.count("only 5 tokens of an element are read") == 1


def test_the_papers_text_model_trains_every_saved_weight_and_saves_no_frozen_one(corpus):
    model = load_run_config(["sentences/paper", f"encoder.model={corpus.language_model('bart')}"]).build()
    assert sorted(model.solve(batch_of(TEXT))[0].slots) == list(range(5))
    assert {name.split(".")[1] for name in model.state_dict() if name.startswith("encoder")} == {"layers"}
    saved = read_models(corpus.model(MODELS[1]))[0][0].weights
    assert {name.split(".")[1] for name in saved if name.startswith("encoder")} == {"standardise"}


def test_features_are_cached_once_by_model_and_equal_live_ones(corpus):
    solver = posdiff.load(corpus.model("sentences/cpu"), device="cpu")
    (frozen, _), source = solver.method.frozen(), open_source(str(corpus.sentences), "sentences")
    with_features(source, solver.task, [frozen])
    cached = with_features(source, solver.task, [frozen._replace(compute=None)])  # it would fail if called
    given = training_example(solver.task, list(cached)[20], np.random.default_rng(0)).given
    torch.testing.assert_close(list(given.cached[frozen.key]), frozen.compute(given.elements), atol=0.05, rtol=0.02)
    other = TextConfig(model=str(corpus.language_model("roberta")), tuned_layers=1).build("torch")
    assert other.frozen()[0].key != frozen.key


def test_a_model_that_cannot_be_fetched_is_named_with_the_way_out(corpus, tmp_path):
    with pytest.raises(posdiff.InputError, match=r"(?s)gone.*encoder\.model=FOLDER"):
        posdiff.load(corpus.model(MODELS[1]), overrides=[f"encoder.model={tmp_path}/gone"])


def test_voting_counts_each_members_top_three():
    class Member(Method):
        def __init__(self, *orders):
            self.orders = [Ranked(np.array(order), 0.0) for order in orders]

        def solve(self, batch, orders):
            return [Solution.upright(self.orders[0].slots, None, self.orders[:orders])]

    members = [Member([1, 0, 2], [0, 1, 2], [0, 2, 1], [2, 1, 0]), Member([2, 1, 0], [0, 1, 2], [1, 0, 2], [2, 1, 0])]
    (solution,) = Voting(members).solve(batch_of("abc"))
    assert solution.slots.tolist() == [0, 1, 2]
    assert solution.confidence.tolist() == pytest.approx([3 / 6, 3 / 6, 4 / 6])


def test_stories_are_ordered_and_need_their_images(corpus):
    solver = posdiff.load(corpus.model("story"))
    assert solver.solve([(page(index).convert("P"), TEXT[index]) for index in ORDER]).slots.tolist() == ORDER
    with pytest.raises(posdiff.InputError, match="needs an image"):
        solver.solve([(page(0), TEXT[0]), (None, TEXT[1])])


@pytest.mark.parametrize(
    ("switch", "elements"), [("encoder.image=null", TEXT), ("encoder.text=null", [page(0), page(1)])]
)
def test_a_story_model_of_one_modality_needs_only_that(corpus, switch, elements):
    config = load_run_config([*corpus.story_run(), switch])
    solution = posdiff.Solver(config.task, config.build().eval()).solve(elements)
    assert sorted(solution.slots) == list(range(len(elements)))


@pytest.mark.parametrize("silent", [False, True])
def test_quieting_transformers_leaves_the_progress_of_downloads_as_the_user_has_it(monkeypatch, silent):
    monkeypatch.setattr(importlib.import_module("huggingface_hub.utils.tqdm"), "progress_bar_states", {})
    (hub_utils.disable_progress_bars if silent else hub_utils.enable_progress_bars)()
    with quiet_transformers():
        assert hub_utils.are_progress_bars_disabled() == silent
    assert hub_utils.are_progress_bars_disabled() == silent


def test_a_denoiser_starts_from_the_encoder_of_a_slot_model(corpus, tmp_path):
    slots = load_run_config([*corpus.text_run(), "method={kind: slot_diffusion}", "denoiser=null"])
    write_model(path := tmp_path / "slots.safetensors", StoredModel(slots, stored := slots.build().state_dict()))
    started = initial_model(load_run_config([*corpus.text_run(), f"init={path}"]), resuming=False)
    torch.testing.assert_close(
        started.encoder.state_dict(prefix="encoder."),
        {key: stored[key] for key in stored if key.startswith("encoder.")},
    )
