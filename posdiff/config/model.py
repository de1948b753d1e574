"""A model, as a choice of parts from the registry."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo, field_validator, model_validator

from posdiff import registry
from posdiff.core.backend import Backend
from posdiff.core.errors import InputError
from posdiff.core.method import DecodingConfig, DenoiserConfig, EncoderConfig, MethodConfig, Parts
from posdiff.core.section import Section, setting
from posdiff.core.task import Task


def _by_kind(part: str, value: Any) -> Any:
    return registry.part_class(part, str(value.get("kind"))).model_validate(value) if isinstance(value, dict) else value


TaskField = Annotated[SerializeAsAny[Task], BeforeValidator(partial(_by_kind, "tasks"))]


class ModelConfig(Section):
    """All that a model file needs beside its weights. The method owns the encoder and the denoiser, if it has any."""

    task: TaskField = setting(..., "What is ordered, and how examples are made.")
    encoder: Annotated[SerializeAsAny[EncoderConfig] | None, BeforeValidator(partial(_by_kind, "encoders"))] = setting(
        None, "Turns elements into features, for a method that needs one."
    )
    denoiser: Annotated[SerializeAsAny[DenoiserConfig] | None, BeforeValidator(partial(_by_kind, "denoisers"))] = (
        setting(None, "Predicts positions, for `diffusion` and `regression`.")
    )
    method: Annotated[SerializeAsAny[MethodConfig], BeforeValidator(partial(_by_kind, "methods"))] = setting(
        ..., "How a set is solved, and what is trained."
    )
    rerank: Annotated[SerializeAsAny[MethodConfig] | None, BeforeValidator(partial(_by_kind, "methods"))] = setting(
        None, "A method that chooses among the model's best orders: `likelihood`. Training ignores it."
    )

    @field_validator("method")
    @classmethod
    def _with_the_tasks_defaults(cls, method: MethodConfig, info: ValidationInfo) -> MethodConfig:
        return method.for_task(info.data["task"]) if "task" in info.data else method

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        for name in ("encoder", "denoiser"):
            if (needed := name in self.method.sections) == (getattr(self, name) is None):
                raise ValueError(
                    f"the method '{self.method.kind}' {'needs the' if needed else 'takes no'} `{name}` section"
                )
        for name, part in (("encoder", self.encoder), ("method", self.method), ("re-ranker", self.rerank)):
            if part and part.reads and self.task.element not in part.reads:
                raise ValueError(f"the {name} '{part.kind}' cannot read the elements of the task '{self.task.kind}'")
        if isinstance(self.method, DecodingConfig):
            try:
                decoder = registry.part_class("decoders", self.method.decoder)
            except InputError as error:
                raise ValueError(f"method.decoder: {error}") from error
            if decoder.needs_a_row and self.task.dims > 1:
                raise ValueError(f"method.decoder={decoder.kind} orders sequences, not grids")
        return self

    def parts(self, backend: Backend) -> Parts:
        method, decoder = self.method, None
        if isinstance(method, DecodingConfig):
            decoder = registry.part_class("decoders", method.decoder)(method.patience, method.islands)
        return Parts(self.task, self.encoder, self.denoiser, backend, decoder)

    def build(self, backend: Backend = "auto") -> Any:
        return self.method.build(self.parts(backend))

    def in_words(self) -> str:
        named = {"method": self.method, "denoiser": self.denoiser, "encoder": self.encoder, "re-ranker": self.rerank}
        words = []
        for name, part in named.items():
            keys = dict(part or {})
            detail = keys.get("model") or keys.get("solver")
            words += [f"the {part.kind} {name}" + (f" ({detail})" if detail else "")] if part else []
        return "T" + ", ".join(words)[1:]

    def solves_as(self, other: "ModelConfig") -> bool:
        return (self.method, self.rerank) == (other.method, other.rerank)

    def model_part(self) -> "ModelConfig":
        return ModelConfig(**{name: getattr(self, name) for name in ModelConfig.model_fields})
