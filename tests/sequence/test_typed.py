import json
import textwrap
from pathlib import Path

import pytest

from posdiff import InputError
from posdiff.io.text import read_text
from posdiff.sequence.readers.typed import find_element, looks_english, read_typed

A = ["Dr. Zoë paid $3.50 for the bus, then left.", 'She said "no" twice to the driver.', "It rained all the way home."]
B = ["One came.", "Two went; all sat."]


def marked(*markers, between="\n"):
    return between.join(f"{marker}{sentence}" for marker, sentence in zip(markers, A, strict=True))


def read(text, unit="auto", name="text.txt"):
    return [one.elements for one in read_typed(text, Path(name), unit)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(A), "\n \n".join(A), " ".join(A), textwrap.fill(" ".join(A), 38), json.dumps(A, indent=1),
        json.dumps({"id": 4, "sentences": A}), json.dumps({"text": " ".join(A)}),
        "\n".join(json.dumps({"text": one}) for one in A), marked("- ", "- ", "- "), marked("•", "•\t", "• "),
        marked("3. ", "1. ", "2. "), marked("1. ", "1. ", "1. ", between="\n\n"), marked(" 9) ", "10) ", " 8) "),
        marked("(b) ", "(a) ", "(c) "), marked("III. ", "I. ", "II. "), marked("Step 2: ", "Step 3: ", "Step 1: "),
        marked("- [x] ", "- [ ] ", "- [ ] "), marked("2. ", "1. ", "3. ", between=" "),
        "Steps:\n" + marked("* ", "* ", "* "), "Steps\n\n" + marked("1. ", "2. ", "3. "),
        marked("1. ", "2. ", "3. ").replace(" then", "\n   then").replace(" twice", "\n   a. twice"),
    ],
)  # fmt: skip
def test_every_form_of_one_text_gives_its_sentences_and_no_marker(text):
    assert read(f"\n{text}\n") == [A]


@pytest.mark.parametrize(
    "text",
    [
        f"{' '.join(A)}\n\n\n{' '.join(B)}", "\n".join([*A, "\t", *B]), f"{json.dumps(A)}\n{json.dumps(B)}",
        f"{' '.join(A)}\n\n- {B[0]}\n- {B[1]}",
        json.dumps([{"sentences": A}, {"text": " ".join(B)}]),
        marked("1. ", "2. ", "3. ") + f"\n\n1. {B[0]}\n2. {B[1]}",
    ],
)  # fmt: skip
def test_several_texts_stay_apart(text):
    assert read(text) == [A, B]


@pytest.mark.parametrize(
    "lines",
    [
        ["J. Smith came.", "K. Jones left."],
        ["It fell. It broke.", "We swept."],
        ["- Who is it?", "Nobody spoke.", "- Come in."],
        ["Preheat the oven to two hundred degrees", "Mix the flour with the cold butter", "Bake. Then serve"],
        ["we propose a new model for ordering sets", "it is trained by denoising positions", "results are good"],
        ['"Hello," she said.', "[He left.]"],
    ],
)
def test_a_line_stays_an_element(lines):
    assert read("\n".join(lines)) == [lines]


def test_colours_from_a_terminal_are_not_text(tmp_path):
    (path := tmp_path / "piped.txt").write_text(f"\x1b[01;31m\x1b[K{marked('1. ', '2. ', '3. ')}\x1b[m\x1b[K", "utf-8")
    assert read(read_text(path)) == [A]


def test_the_unit_can_be_named():
    paragraphs = [" ".join(A), " ".join(B)]
    assert read(textwrap.fill(paragraphs[0], 38) + "\n\n" + paragraphs[1], "paragraph") == [paragraphs]
    assert read("\n".join(paragraphs), "paragraph") == read("\n\n".join(paragraphs), "line") == [paragraphs]
    assert read("\n".join(paragraphs), "sentence") == [A + B]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Steps:\n7) b\n3) a", "Steps:\n1) a\n2) b"), ("(B) b\n(A) a", "(A) a\n(B) b"), ("* b\n* a", "* a\n* b"),
        ("Step 2: b\nStep 1: a", "Step 1: a\nStep 2: b"), ("Bee flew. Ant ran.", "Ant ran. Bee flew."),
        ("b\na", "a\nb"),
    ],
)  # fmt: skip
def test_a_text_is_written_as_it_came_and_renumbered(text, written):
    (typed,) = read_typed(text, Path("text.txt"))
    assert typed.write(typed.elements[::-1]) == written


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"text": "A. B."}\n{"body": "C."}', "line 2: expected"), ('["a"]\n["b', "line 2 is not valid"), ("[]", "empty")],
)
def test_json_that_cannot_be_read_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text, name="texts.jsonl")


def test_an_element_is_found_by_number_or_words():
    assert [find_element(A, wanted, "--first") for wanted in ("3", "dr. ZOË", "twice", "It")] == [2, 0, 1, 2]
    for wanted, count in (("the", 3), ("9", 0)):
        with pytest.raises(InputError, match=f"matches {count} of the 3"):
            find_element(A, wanted, "--first")


@pytest.mark.parametrize(
    ("text", "english"),
    [
        (" ".join(A), True),
        ("Chop onions. Heat oil in a pan. Add garlic and fry until golden. Stir in rice. Season to taste.", True),
        ("Er kam spät nach Hause. Dann machte er sich einen Tee und ging ins Bett, was ihm gut tat.", False),
        ("Il est rentré tard à la maison. Puis il a fait du thé et il est allé se coucher.", False),
        ("他来了。她走了。", False),
    ],
)
def test_other_languages_are_noticed(text, english):
    assert looks_english([text]) == english
