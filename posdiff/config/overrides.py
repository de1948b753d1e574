"""Which key=value changes belong to a model, and which to how it is scored."""

from collections.abc import Sequence

from pydantic import Field

from posdiff.config.model import TaskField
from posdiff.core.errors import InputError
from posdiff.core.section import Section


class DataKeys(Section):
    image_key: str | None = None


class ScoringConfig(Section):
    task: TaskField
    seed: int = Field(0, ge=0, lt=2**63)  # of the shuffles, the damage and the sampling
    data: DataKeys = DataKeys()


def key_of(override: str) -> list[str]:
    if "=" not in override:
        raise InputError(f"expected a list of key=value, and {override!r} is none")
    return override.partition("=")[0].strip().split(".")


def within(overrides: Sequence[str], *sections: str) -> list[str]:
    return [override for override in overrides if key_of(override)[0] in sections]


def outside(overrides: Sequence[str], *sections: str) -> list[str]:
    return [override for override in overrides if key_of(override)[0] not in sections]
