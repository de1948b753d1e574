"""docs/config.md, made from the fields themselves: python -m posdiff.config.reference"""

import json
from collections.abc import Iterator, Sequence
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from posdiff import registry
from posdiff.config.run import RunConfig
from posdiff.core.grid import Grid, Size
from posdiff.core.section import Section

_INTRODUCTION = """# Config keys

`make docs` writes this page from the code. `posdiff config NAME` prints a bundled config's values.
A `task`, `encoder`, `denoiser` or `method` section has a `kind`, which decides its other keys."""
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤", "multiple_of": "a multiple of"}


def _plain(value: object) -> str:
    if isinstance(value, Grid | Size | str):
        return str(value)
    if isinstance(value, tuple):
        return f"[{', '.join(map(_plain, value))}]"
    return json.dumps(to_jsonable_python(value))


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(field.annotation))
    limits = ((sign, getattr(limit, name, None)) for limit in field.metadata for name, sign in _BOUNDS.items())
    return ", ".join(f"{sign} {value}" for sign, value in limits if value is not None)


def _rows(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if name == "kind":
            continue
        if not field.description:
            raise ValueError(f"{section.__name__}.{name} has no description")
        inner = (
            field.annotation if isinstance(field.annotation, type) and issubclass(field.annotation, Section) else None
        )
        default = "required" if field.is_required() else "" if inner else f"`{_plain(field.default)}`"
        yield f"| `{prefix}{name}` | {default} | {_allowed(field)} | {field.description} |"
        if inner and "kind" not in inner.model_fields:
            yield from _rows(inner, f"{prefix}{name}.")


def _table(rows: Sequence[str]) -> str:
    return (
        "\n".join(["| Key | Default | Allowed | Meaning |", "|---|---|---|---|", *rows]) if rows else "No other keys."
    )


def reference() -> str:
    parts = [_INTRODUCTION, "## A run", _table(list(_rows(RunConfig)))]
    for part, kinds in registry.KINDS.items():
        if part == "decoders":  # they have no keys of their own
            continue
        parts.append(f"## {part.capitalize()}")
        for kind in (kind for kind in kinds if kind != "any"):
            rows = list(_rows(registry.part_class(part, kind), f"{part[:-1]}."))
            parts += [f"### `{part[:-1]}.kind: {kind}`", _table(rows)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(reference())
