"""A training run."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from posdiff.config.model import ModelConfig
from posdiff.core.backend import Backend
from posdiff.core.section import Section, listed

Texts = Annotated[tuple[str, ...], BeforeValidator(listed)]


class DataConfig(Section):
    train: Texts = Field(min_length=1)
    val: Texts | None = None  # without it, the last model is kept
    test: Texts | None = None  # scored once, at the end
    budget: int = Field(512, gt=0)  # per rank and micro-batch: pieces for puzzles, tokens for text
    sets: int | None = Field(None, gt=0)  # at most, within that budget
    workers: int = Field(0, ge=0)  # loader processes per rank
    shuffle: int = Field(1000, gt=0)  # records that a worker holds and shuffles at a time
    val_limit: int | None = Field(None, gt=0)  # validate on the first so many records
    max_bad_share: float = Field(0.05, ge=0, lt=1)
    allow_pipe: bool = False


class TrainConfig(Section):
    steps: int = Field(ge=0)  # 0 saves the untrained model
    optimiser: Literal["adamw", "adafactor", "muon"] = "adamw"
    lr: float = Field(1e-3, gt=0)
    encoder_lr: float | None = Field(None, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    warmup: float = Field(0.05, ge=0, le=1)  # share of the steps
    decay: Literal["linear", "none"] = "linear"
    clip: float = Field(1.0, ge=0)  # gradient norm; 0 is off
    accumulate: int = Field(1, gt=0)
    ema: float = Field(0.0, ge=0, lt=1)  # decay of the averaged weights; 0 is off
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    zero: int = Field(0, ge=0, le=3)
    offload: bool = False
    log_every: int = Field(20, gt=0)
    validate_every: int = Field(1000, gt=0)
    validate_with: Texts = ()  # key=value changes to the task or method, for validation only
    test_untrained: bool = False  # also score, on data.test, the weights that training began with
    checkpoint_every: int = Field(1000, gt=0)
    keep_checkpoints: int = Field(2, ge=2)

    @model_validator(mode="after")
    def _optimiser_suits_zero(self) -> Self:
        if self.optimiser != "adamw" and self.zero:
            raise ValueError(
                f"{self.optimiser.title()} needs train.zero=0: ZeRO flattens parameters, so it could no longer see "
                "matrices and would silently become another algorithm"
            )
        if self.offload and not self.zero:
            raise ValueError("train.offload needs train.zero of 1 or more")
        return self


class RunConfig(ModelConfig):
    data: DataConfig
    train: TrainConfig
    out: str = Field(min_length=1)
    seed: int = Field(0, ge=0)
    init: str | None = None  # a model to fine-tune
    backend: Backend = "auto"

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if not self.method.trainable:
            raise ValueError(f"the method '{self.method.kind}' has no weights to train")
        return self
