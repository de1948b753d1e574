"""The one list of implementations, and a model as a choice from it."""

from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SerializeAsAny, model_validator

from posdiff import ops
from posdiff.denoiser.base import DenoiserConfig
from posdiff.denoiser.graph import GraphConfig
from posdiff.denoiser.precedence import PrecedenceConfig
from posdiff.denoiser.seam.head import SeamConfig
from posdiff.encoders.base import EncoderConfig
from posdiff.encoders.border import BorderConfig
from posdiff.encoders.image import TimmConfig
from posdiff.encoders.lstm import LstmConfig
from posdiff.encoders.story import StoryConfig
from posdiff.encoders.text import TextConfig
from posdiff.methods.base import MethodConfig, Trainable
from posdiff.methods.diffusion import DiffusionConfig
from posdiff.methods.regression import RegressionConfig
from posdiff.methods.sort_story.pairwise import NpeConfig, PairwiseConfig
from posdiff.methods.sort_story.unary import UnaryConfig
from posdiff.section import Section
from posdiff.tasks.base import Task
from posdiff.tasks.puzzle.task import PuzzleTask
from posdiff.tasks.sentences import SentencesTask
from posdiff.tasks.story import StoryTask

# Other packages add to these through entry points in the group "posdiff.<part>".
IMPLEMENTATIONS: dict[str, tuple[type[Section], ...]] = {
    "tasks": (PuzzleTask, SentencesTask, StoryTask),
    "encoders": (BorderConfig, TimmConfig, TextConfig, LstmConfig, StoryConfig),
    "denoisers": (GraphConfig, SeamConfig, PrecedenceConfig),
    "methods": (DiffusionConfig, RegressionConfig, UnaryConfig, PairwiseConfig, NpeConfig),
}


def _by_kind(part: str) -> Callable[[Any], Any]:
    built_in = {section.model_fields["kind"].default: section for section in IMPLEMENTATIONS[part]}

    def choose(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        kind = str(value.get("kind"))
        if kind in built_in:
            return built_in[kind].model_validate(value)
        installed = entry_points(group=f"posdiff.{part}")
        if kind not in installed.names:
            raise ValueError(
                f"its kind is {kind!r}, but the installed ones are {', '.join([*built_in, *installed.names])}"
            )
        return installed[kind].load().model_validate(value)

    return choose


class ModelConfig(Section):
    """All that a model file needs beside its weights."""

    task: Annotated[SerializeAsAny[Task], BeforeValidator(_by_kind("tasks"))]
    encoder: Annotated[SerializeAsAny[EncoderConfig], BeforeValidator(_by_kind("encoders"))]
    denoiser: Annotated[SerializeAsAny[DenoiserConfig] | None, BeforeValidator(_by_kind("denoisers"))] = None
    method: Annotated[SerializeAsAny[MethodConfig], BeforeValidator(_by_kind("methods"))]

    @model_validator(mode="after")
    def _encoder_reads_the_task(self) -> Self:
        if self.encoder.reads and self.task.element not in self.encoder.reads:
            raise ValueError(
                f"the encoder '{self.encoder.kind}' cannot read the elements of the task '{self.task.kind}'"
            )
        return self

    def build(self, backend: ops.Backend = "auto") -> Trainable:
        return self.method.build(self.encoder.build(backend), self.denoiser, self.task.dims, backend)

    def model_part(self) -> "ModelConfig":
        return ModelConfig(task=self.task, encoder=self.encoder, denoiser=self.denoiser, method=self.method)
