"""The base of every part of a config, and the field types that parts share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator

from posdiff.grid import Grid


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def listed(value: Any) -> Any:
    """Lets one value stand for a list of one."""
    return value if isinstance(value, list | tuple) and not isinstance(value, Grid) else [value]


GridField = Annotated[Grid, PlainValidator(lambda value: Grid.parse(value)), PlainSerializer(str)]
Grids = Annotated[tuple[GridField, ...], BeforeValidator(listed)]
