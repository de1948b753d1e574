"""The base of every part of a config, and the field types that parts share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

from posdiff.core.grid import Grid, Size


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A field, with its line in docs/config.md. A default of ... makes it required."""
    return Field(default, description=description, **limits)


def listed(value: Any) -> Any:
    """Lets one value stand for a list of one."""
    return value if isinstance(value, list | tuple) and not isinstance(value, Grid | Size) else [value]


GridField = Annotated[Grid, PlainValidator(Grid.parse), PlainSerializer(str)]
Grids = Annotated[tuple[GridField, ...], BeforeValidator(listed)]
SizeField = Annotated[Size, PlainValidator(Size.parse), PlainSerializer(str)]
Sizes = Annotated[tuple[SizeField, ...], BeforeValidator(listed)]
