"""Stories whose elements have a picture, a caption or both, and elements that are too long to read whole."""

import json
import random

import numpy as np
import pytest
import torch
from PIL import Image

import posdiff
from narrowing import narrowed
from posdiff.cli.ordering import with_usual_model
from posdiff.config.loading import load_run_config
from posdiff.config.model_file import StoredModel, write_model
from posdiff.core.grid import Grid
from posdiff.core.sets import ElementSet, Example
from posdiff.sequence.encoders.language_model import LanguageModel
from posdiff.sequence.encoders.likeness import likeness
from posdiff.sequence.encoders.tuned import TextConfig
from posdiff.sequence.likelihood.colours import colour_likeness
from posdiff.sequence.readers.story_tables import table_stories
from support import cli, fit, page, picture, story, succeed

TEXT = story(random.Random(1))
ORDER = [3, 0, 4, 2, 1]


@pytest.fixture(scope="module")
def model(corpus, tmp_path_factory):
    """The shipped recipe, narrowed. In training one caption of each story is missing, and some pictures."""
    rerank = f"rerank={{kind: likelihood, model: '{corpus.causal_model()}', weight: 0.01, prior: 1, colours: 0}}"
    config, rng = load_run_config([*narrowed("story/general", corpus), rerank]), random.Random(0)

    def example():
        wordless = rng.randrange(5)
        pages = [(page(at) if rng.random() < 0.8 else None, text) for at, text in enumerate(story(rng))]
        pages[wordless] = page(wordless), None
        return Example.in_order(pages).shuffled(np.random.default_rng(rng.randrange(10**6)))

    torch.manual_seed(0)
    (network := config.build()).load_pretrained()
    weights = fit(network, lambda: [example() for _ in range(6)], 80, 4e-3).state_dict()
    write_model(path := tmp_path_factory.mktemp("story") / "model.safetensors", StoredModel(config, weights))
    return path


@pytest.mark.parametrize(("no_picture", "no_caption"), [((), ()), ((0, 3), (2,)), (range(5), ())])
def test_a_picture_or_a_caption_may_be_missing(model, no_picture, no_caption):
    pages = [(None if at in no_picture else page(at), None if at in no_caption else TEXT[at]) for at in ORDER]
    assert posdiff.load(model).solve(pages).slots.tolist() == ORDER


def test_the_language_model_reads_past_a_page_with_no_caption(model, corpus):
    pages, captions = [TEXT[0], page(1), TEXT[2], TEXT[3]], [TEXT[0], TEXT[2], TEXT[3]]
    solver = posdiff.load(model, overrides=["rerank={weight: 1, prior: 0, proposals: 24}"])
    alone = posdiff.load("likelihood", overrides=[f"method.model={corpus.causal_model()}"]).solve(captions, orders=6)
    expected = {tuple(slots): score / len(TEXT[0].split()) for slots, score in alone.alternatives}
    found = solver.solve(pages, orders=24).alternatives
    assert len(found) == 24
    for slots, score in found:
        assert score == pytest.approx(expected[tuple(np.delete(slots, 1).argsort().argsort())], abs=0.05)


def test_pictures_alone_are_ordered_without_the_language_model(model):
    solver = posdiff.load(model)
    solution = solver.solve([page(at) for at in ORDER], pins={1: 0}, orders=3)
    assert solution.slots[1] == 0
    assert solver.log_odds([page(at) for at in ORDER], solution, solution.alternatives[1].slots) is not None
    assert "reader" not in vars(solver.method.scorer)


def test_colours_chain_pictures_up_to_their_direction(model):
    def two_reds(at):
        """Shares a colour with each neighbour, and with no other."""
        return Image.fromarray(np.uint8([[(50 * at, 0, 0), (50 * at + 50, 0, 0)]])).resize((24, 16), Image.NEAREST)

    solver = posdiff.load(model, overrides=["rerank={prior: 0, colours: 1, choice: likeliest}"])
    four = [two_reds(at) for at in (3, 0, 2, 1)]
    solution = solver.solve(four, orders=3)
    assert solution.slots.tolist() in ([3, 0, 2, 1], [0, 3, 1, 2])
    assert solver.log_odds(four, solution, 3 - solution.slots) == pytest.approx(0, abs=1e-6)
    slots, score = solution.alternatives[2]
    assert solver.log_odds(four, solution, slots) == pytest.approx(score - solution.alternatives[0].score)
    assert score < solution.alternatives[0].score


def test_a_picture_has_the_same_colours_in_any_mode_and_a_missing_one_is_like_none():
    grey = Image.linear_gradient("L")
    pages = [(grey, None), (grey.convert("RGB"), None), (page(0), None), (None, "We left.")]
    alike = colour_likeness(ElementSet(pages, Grid(1, 4)))
    assert alike[0, 1] > 0 > alike[0, 2] == alike[1, 2]
    assert not alike[3].any()


def test_likeness_is_highest_for_neighbours_and_zero_without_a_picture():
    angles = torch.tensor([0.0, 0.3, 0.6, 0.9])
    pictures = torch.cat([torch.stack([angles.cos(), angles.sin()], 1), torch.zeros(1, 2)])
    (found,) = likeness(pictures[None])
    assert found[0, 1] > found[0, 2] > found[0, 3]
    assert torch.allclose(found, found.T)
    assert not found[4].any()
    assert not found.diagonal().any()
    assert torch.allclose(found[:4, :4], likeness(3 * pictures[None, :4])[0])
    assert not likeness(torch.ones(1, 3, 2)).abs().gt(1e-3).any()


def test_both_ends_of_a_paragraph_are_read_and_the_beginning_of_a_sentence(corpus):
    paragraph, sentence = f"First the cat ran. {'The dog sat. ' * 9}Finally the hen hid.", f"the cat {'ran ' * 20}hid ."
    encoder = LanguageModel(TextConfig(model=str(corpus.language_model()), max_tokens=10))
    scorer = posdiff.load(
        "likelihood", overrides=[f"method={{model: '{corpus.causal_model()}', max_tokens: 8}}"]
    ).method
    expected = ["first the cat ran the hen hid .", "the cat ran ran ran ran ran ran"]
    words = encoder.tokenizer.convert_ids_to_tokens
    assert [" ".join(words(ids[1:-1])) for ids in encoder.token_ids([paragraph, sentence])] == expected
    assert [" ".join(words(ids)) for ids in scorer.text([paragraph, sentence]).followers] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.png\tWe came.\n1.png\tWe left.\n", "story"),
        ('0.png,We came.\n1.png,"We sat, and left."\nThe end.\n', "story"),
        ("Caption;Picture\nWe came.;0.png\nWe slept.;\n;1.png\n", "story"),
        ("0.png\n1.png\n", "story"),
        ("0.png\tWe came.\n\tWe sat.\nWe left.\n", "story"),
        ("image,caption\n0.png,We came.\n,We sat.\n,We left.\n", "story"),
        ("logo.png\tis too large.\nWe cut it.\nWe sent it.\n", "text"),
        ('{"image": "0.png", "text": "We came. We left."}\n', "text"),
        ("We drew it, as logo.png\nWe sent it, with icon.png\n", "text"),
        ("logo.png is too large.\nicon.png is too small.\n", "text"),
        ("0.png came first.\nThen we sat.\nThen we left.\n", "text"),
        ("Photo\nWe came.\nWe left.\n", "text"),
    ],
)
def test_a_file_that_lists_pictures_goes_to_the_story_model(tmp_path, text, expected):
    for index in range(2):
        page(index).save(tmp_path / f"{index}.png")
    (file := tmp_path / "story.txt").write_text(text)
    assert with_usual_model(file, "auto", None)[0] == expected
    assert with_usual_model(file, "line", None)[0] == "text"


@pytest.mark.parametrize(
    ("before", "rows", "between", "after"),
    [
        ("", ["0.png\tWe came, and sat.", "We left."], "\n", "\n"),
        ("", ["We came, and sat.\t0.png", "We left.\t"], "\n", "\n"),
        ("", ['"We came, and sat.",0.png', "We left."], "\n", ""),
        ("Story;Picture;Caption\n", ["Tea;0.png;We came, and sat.", "tea;;We left."], "\n", "\n"),
        ("sequence,picture,caption\n", ['2,0.png,"We came, and sat."', "1,,We left."], "\n", "\n"),
        ("", ['{"picture": "0.png", "caption": "We came, and sat."}', '{"caption": "We left."}'], "\n", "\n"),
        (
            "[",
            ['{"Caption": "We came, and sat.",\n"image": "0.png"}', '{"image": null, "caption": "We left."}'],
            ",",
            "]",
        ),
    ],
)
def test_a_story_is_the_same_in_each_form_and_is_written_in_it(tmp_path, before, rows, between, after):
    page(0).save(tmp_path / "0.png")
    (file := tmp_path / "story.txt").write_text(before + between.join(rows) + after)
    model, (request,) = with_usual_model(file, "auto", None)
    assert model == "story"
    assert [(image and image.size, caption) for image, caption in request.content] == [
        (page(0).size, "We came, and sat."),
        (None, "We left."),
    ]
    assert request.written(np.array([1, 0])) == before + between.join(rows[::-1]) + after


def test_a_table_of_several_stories_is_not_ordered_as_one(tmp_path):
    (file := tmp_path / "stories.csv").write_text("story,picture,caption\na,0.png,We came.\na,,We sat.\nb,,We left.\n")
    with pytest.raises(posdiff.InputError, match="holds 2 stories, such as 'a' and 'b'"):
        with_usual_model(file, "auto", None)


def test_a_table_whose_pictures_are_gone_is_not_ordered_as_words(tmp_path):
    (file := tmp_path / "story.csv").write_text("image,caption\n0.png,We came.\n1.png,We left.\n")
    with pytest.raises(posdiff.InputError, match=r"line 2: cannot read the image .*0\.png"):
        with_usual_model(file, "auto", None)


def test_a_folders_captions_choose_the_story_model_and_are_copied_with_their_pictures(model, tmp_path):
    (folder := tmp_path / "pages").mkdir()
    for name, at in zip("abcde", ORDER, strict=True):
        page(at).save(folder / f"{name}.png")
    assert with_usual_model(folder, "auto", None)[0] == "frames"
    for name, at in zip("abcd", ORDER, strict=False):
        (folder / f"{name}.txt").write_text(TEXT[at], encoding="utf-16")
    assert with_usual_model(folder, "auto", None)[0] == "story"
    succeed("order", folder, "--model", model, "--out", tmp_path / "out")
    assert [file.read_text("utf-16") for file in sorted((tmp_path / "out").glob("*.txt"))] == [TEXT[0], *TEXT[2:]]
    assert [file.name[4] for file in sorted((tmp_path / "out").glob("*.png"))] == list("bedac")


@pytest.mark.downloads
def test_the_shipped_model_orders_a_story_out_of_the_box(tmp_path):
    rows = [
        ("coffee.png", "After dinner, I gave him some milk and had a coffee."),
        ("chelsea.png", "One day, I found a little cat in the street."),
        ("", "In the end we both fell asleep, and lived happily ever after."),
    ]
    for name, _ in rows[:2]:
        Image.fromarray(picture("4x6", name=name)).save(tmp_path / name)
    (file := tmp_path / "story.tsv").write_text("".join(f"{name}\t{caption}\n" for name, caption in rows))
    ran = cli("order", file, "--json", "--out", tmp_path / "strip.png")
    if "cannot load" in ran.err:
        pytest.skip("its base models cannot be downloaded")
    assert json.loads(ran.out)["slots"] == [1, 0, 2]
    assert (tmp_path / "strip.png").is_file()


def test_a_storys_name_may_be_composed_either_way_but_not_spelled_in_two(tmp_path):
    (file := tmp_path / "s.csv").write_text("story,caption\ncaf\u00e9,We came.\ncafe\u0301,We left.\n", "utf-8")
    assert list(table_stories(file, tmp_path, None)) == [("caf\u00e9", [(None, "We came."), (None, "We left.")])]
    file.write_text("story,caption\nWalk,We came.\nwalk,We left.\n")
    with pytest.raises(posdiff.InputError, match="line 3: is the story 'walk' the same as 'Walk'"):
        list(table_stories(file, tmp_path, None))
