"""The input of `posdiff order` as a request for each text, which writes its answer in the form that it came in."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from posdiff.core.errors import InputError
from posdiff.core.sets import Ints
from posdiff.io.datasets import JSON_ENDINGS
from posdiff.io.text import parse_json
from posdiff.sequence.readers.spans import Request, Span, Unit, listing
from posdiff.sequence.readers.typed import prose_passage, read_passages

TEXT_KEYS = ("sentences", "shuf_sents", "text", "sentence")
_STARTS_AS_AN_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')


@dataclass(frozen=True)
class JsonRequest(Request):
    record: Any = None
    key: str | None = None  # of the text, if the record is an object

    @property
    def other_fields(self) -> dict[str, Any]:
        return (
            {key: value for key, value in self.record.items() if key != self.key}
            if isinstance(self.record, dict)
            else {}
        )

    def written(self, slots: Ints, renumber: bool = False) -> str:
        if self.error:
            kept = self.record if isinstance(self.record, dict) else {"record": self.record}
            return json.dumps(kept | {"error": self.error}, ensure_ascii=False) + "\n"
        is_list = isinstance(self.record[self.key] if self.key else self.record, list)
        value = self.passage.ordered(self.source, slots) if is_list else self.text(slots)
        record: Any = self.record | {self.key: value} if self.key else value
        if self.key == "shuf_sents" and isinstance(indices := record.get("orig_sents"), list):
            moved = {str(old): new for old, new in enumerate(slots.tolist())}  # it indexes the list that has moved
            record["orig_sents"] = [type(one)(moved[str(one)]) if str(one) in moved else one for one in indices]
        return json.dumps(record, ensure_ascii=False) + "\n"


def read_requests(source: str, path: Path, unit: Unit = "auto") -> list[Request]:
    if path.suffix.lower() in JSON_ENDINGS or _is_json(source):
        requests = list(_json_requests(source, path))
    else:
        passages = read_passages(source, unit)
        # What lies between two texts is the later one's heading, and the last one has all that follows it.
        ends = [*(source.find("\n", one.span.end) + 1 or one.span.end for one in passages[:-1]), len(source)]
        ends[:-1] = [min(end, after.span.start) for end, after in zip(ends, passages[1:], strict=False)]
        parts = enumerate(zip(passages, [0, *ends], ends, strict=False), 1)
        requests = [Request(f"text {number}", source, one, Span(start, end)) for number, (one, start, end) in parts]
    if not requests:
        raise InputError(f"{path} holds nothing to order")
    return requests


def _parsed(text: str) -> Any:
    """Or the error."""
    try:
        return parse_json(text, "it")
    except InputError as error:
        return error


def _is_json(source: str) -> bool:
    """Prose may start as JSON does."""
    values = (_parsed(text) for text in (source, source.lstrip().partition("\n")[0]))
    holds_texts = (isinstance(one, list) and one and isinstance(one[0], str | list) for one in values)
    return bool(_STARTS_AS_AN_OBJECT.match(source)) or any(holds_texts)


def _json_requests(source: str, path: Path) -> Iterator[Request]:
    whole, lines = _parsed(source), [(at, line) for at, line in enumerate(source.split("\n"), 1) if line.strip()]
    if isinstance(whole, list) and not all(isinstance(value, str) for value in whole):
        yield from (_json_request(value, f"entry {number}") for number, value in enumerate(whole, 1))
    elif not isinstance(whole, InputError):
        yield _json_request(whole, "line 1")
    elif len(lines) > 1 and lines[0][1].strip() in ("[", "{"):
        raise InputError(f"{path}: {whole}")
    else:
        for number, line in lines:
            value, place = _parsed(line), f"line {number}"
            is_broken = isinstance(value, InputError)
            yield JsonRequest(place, error=str(value), record=line) if is_broken else _json_request(value, place)


def _json_request(record: Any, place: str) -> JsonRequest:
    key = next((key for key in TEXT_KEYS if key in record), None) if isinstance(record, dict) else None
    request, value = JsonRequest(place, record=record, key=key), record[key] if key else record
    if isinstance(value, str):
        return replace(request, source=value, passage=prose_passage(value, Span(0, len(value))))
    if not isinstance(value, list) or not all(isinstance(one, str) for one in value):
        return replace(request, error="expected a list of sentences, or an object with `sentences` or `text`")
    source, passage = listing(value, " ")
    return replace(request, source=source, passage=passage)
