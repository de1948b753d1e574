import json
import textwrap
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posdiff import InputError
from posdiff.io.text import read_text
from posdiff.sequence.readers.requests import read_requests
from posdiff.sequence.readers.typed import find_element, looks_english

A = ["Dr. Zoë paid $3.50 for the bus, then left.", 'She said "no" twice to the driver.', "It rained all the way home."]
B = ["One came.", "Two went; all sat."]


def marked(*markers, between="\n"):
    return between.join(f"{marker}{sentence}" for marker, sentence in zip(markers, A, strict=True))


def read(text, unit="auto", name="text.txt"):
    return [[one.reading for one in request.passage.elements] for request in read_requests(text, Path(name), unit)]


def reversed_text(text, unit="auto", renumber=False):
    requests = read_requests(text, Path("text.txt"), unit)
    return "".join(one.written(np.arange(len(one.passage.elements))[::-1], renumber) for one in requests)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(A), "\n \n".join(A), " ".join(A), textwrap.fill(" ".join(A), 38), json.dumps(A, indent=1),
        json.dumps({"id": 4, "sentences": A}), json.dumps({"text": " ".join(A)}),
        marked("- ", "- ", "- "), marked("•", "•\t", "• "),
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
def test_a_list_is_renumbered_on_request(text, written):
    assert reversed_text(text, renumber=True) == written


CODE = "Make it:\n\n```sh\nmkdir  a\n\ncd\ta\n```"
TABLE = "| a | b |\n|---|---|\n| 1. | 2. |"


@pytest.mark.parametrize(
    ("above", "elements", "between", "below"),
    [
        ("", ["Print total[0].", "Read values[1], as in Lee [12].", "It is so.[3]"], "  ", "\n"),
        ("", ["Call `a. B` once.", "See [Lee. A book](a.md) for **one. Two** more."], " ", ""),
        ("", ['["Never," she wrote.]', "It  went back."], " ", ""),
        ("", ["A: At nine.", "B: When?"], "\n", "\n"),
        ("", ["A: At nine.", "B: When?", "A: Hello."], "\n\n", "\n"),
        ("Years\n", ["476. It fell.", "313. It rose."], "\n", "\nThat is all."),
        ("", ["- 5 by night.", "+ 12 at noon."], "\n", ""),
        ("# Jobs\n\n", ["- [ ] Post.", "- [x] Pack.\n  - wrap\n\n  - fill", "- [x] Buy.\n\t1. box"], "\n", "\n"),
        ("", ["1. Run:\n   ```\n   a\n\n   2. b\n   ```", "2. Stop."], "\n", ""),
        ("", ["Test.", CODE, "Copy.", TABLE, "> One. Two.\n> Three.", "Type:\n\n    a\n\n    b"], "\n\n", "\n"),
        ("\n  ", ["The cafe\u0301 opened\u00a0early today and was\nfull by ten.", "We left."], " ", " "),
    ],
)  # fmt: skip
def test_only_the_order_changes(above, elements, between, below):
    assert reversed_text(above + between.join(elements) + below) == above + between.join(elements[::-1]) + below


def test_nothing_crosses_a_heading():
    assert (
        reversed_text("# A\n\nOne.\n\nTwo.\n\n## B\nThree.\n\nFour.") == "# A\n\nTwo.\n\nOne.\n\n## B\nFour.\n\nThree."
    )


SCRAPS = [
    *A, *B, "\n", "\n", "\n\n", " ", "\t", "    ", "- ", "+ ", "1. ", "2) ", "(a) ", "(b) ", "A. ", "B: ", "C. ",
    "S1: ", "S4: ", "P: ", "Q: ", "[0]", "[x] ", "```", "`", "**", "# ", "> ", "---", "|", ":", "BAC",
    "Arrange", "\u200b", "。",
]  # fmt: skip


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(SCRAPS) | st.text(max_size=4), max_size=30).map("".join),
    st.sampled_from(["auto", "sentence", "line", "paragraph"]),
    st.randoms(),
)
def test_any_text_comes_back_with_only_its_spans_moved(text, unit, rng):
    try:
        requests = read_requests(f"Begin.\n{text}\n\nEnd.", Path("text.txt"), unit)
    except InputError:
        assert "-" in text or "=" in text  # which made headings of both
        return
    assert "".join(one.written(np.arange(len(one.passage.elements))) for one in requests) == requests[0].source
    for request in requests:
        spans, source = [one.span for one in request.passage.elements], request.source
        order = rng.sample(range(len(spans)), len(spans))
        edges = [request.within.start, *(edge for span in spans for edge in span), request.within.end]
        assert edges == sorted(edges)
        parts = [source[start:end] for start, end in pairwise(edges)]
        parts[1::2] = [parts[1::2][index] for index in order]
        assert request.written(np.argsort(order)) == "".join(parts)
        assert all(one.reading for one in request.passage.elements)


S = ["The lane came.", "A heron landed.", "It was gone.", "It stood there."]
FIRST, LAST = "It was May.", "So it ends."


def labelled(labels, form="{}. {}", between="\n"):
    return between.join(form.format(*both) for both in zip(labels, S, strict=True))


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("Arrange the sentences.\n" + labelled("ABCD"), "BDAC"),
        ("Directions: These are jumbled. Each has a letter.\n\nQ7. Pick one.\n" + labelled("ABCD", "({}) {}"), "BDAC"),
        ("1. Put these in order.\n" + labelled("PQRS", "{}: {}") + "\n(a) QSPR\n(b) PQRS\n(c) SRQP", "QSPR"),
        (labelled("ABCD", between="\n\n") + "\n\nWhich is right?\n1. BDAC  2. ABCD\n3. CABD  4. DCBA", "BDAC"),
        (labelled("1234") + "\n\nA) 2-4-1-3\nB) 1-2-3-4\n\n", "2413"),
        (labelled("ABCD").replace("A heron", "A\nheron") + "\nAnswer: ____", "BDAC"),
        (labelled("1234", "({}) {}", " "), "2413"),
        ("Reorder them: " + labelled("ABCD", between=" "), "BDAC"),
        (textwrap.fill(labelled("abcd", "({}) {}", " "), 30), "bdac"),
        (labelled(["I", "II", "III", "IV"]), "II IV I III"),
        (labelled(["S1", "S2", "S3", "S4"], "{}: {}"), "S2 S4 S1 S3"),
    ],
)
def test_an_exam_question_gives_its_sentences_and_its_key(text, key):
    (request,) = read_requests(text, Path("exam.txt"))
    assert (read(text), request.passage.pins) == ([S], {})
    assert request.passage.key(text, np.array([2, 0, 3, 1])) == key


@pytest.mark.parametrize(
    ("text", "slots", "key"),
    [
        (f"S1: {FIRST}\n{labelled('PQRS', '{}: {}')}\nS6: {LAST}", [0, 3, 1, 4, 2, 5], "QSPR"),
        (f"S1: {FIRST} {labelled('PQRS', '{}: {}', ' ')} S6: {LAST}", [0, 3, 1, 4, 2, 5], "QSPR"),
        (f"S1. {FIRST}\nS6. {LAST}\n\n{labelled('PQRS')}", [0, 5, 3, 1, 4, 2], "QSPR"),
        (f"Order them.\n1. {FIRST}\n{labelled('ABCD')}\n6. {LAST}", [0, 3, 1, 4, 2, 5], "BDAC"),
        (
            f"Arrange them. The first and last are fixed.\nA. {FIRST}\n{labelled('BCDE')}\nF. {LAST}",
            [0, 3, 1, 4, 2, 5],
            "CEBD",
        ),
    ],
)
def test_an_exams_fixed_sentences_are_pinned_and_left_out_of_the_key(text, slots, key):
    (request,), (readings,) = read_requests(text, Path("exam.txt")), read(text)
    assert sorted(readings) == sorted([FIRST, *S, LAST])
    assert {readings[at]: rank for at, rank in request.passage.pins.items()} == {FIRST: 0, LAST: -1}
    assert request.passage.key(text, np.array(slots)) == key


def test_a_record_keeps_its_other_fields_and_its_indices_stay_true():
    record = {"id": 7, "shuf_sents": ["b", "c", "a"], "orig_sents": ["2", "0", "1"], "note": "é"}
    (request,) = read_requests(json.dumps(record), Path("-"))
    moved = json.loads(request.written(np.array([1, 2, 0])))
    assert moved == record | {"shuf_sents": ["a", "b", "c"], "orig_sents": ["0", "1", "2"]}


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
