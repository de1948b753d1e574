"""A training run."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, field_serializer, model_validator

from posdiff.config.model import ModelConfig
from posdiff.core.backend import Backend
from posdiff.core.errors import without_secrets
from posdiff.core.section import Section, listed, setting

Texts = Annotated[tuple[str, ...], BeforeValidator(listed)]
Beta = Annotated[float, Field(ge=0, lt=1)]


def _steps_to_profile(value: object) -> object:
    return {"true": 3, "false": 0}.get(str(value).lower(), value)


class DataConfig(Section):
    train: Texts = setting(..., "Shards to train on: one name or a list.", min_length=1)
    weights: Annotated[tuple[PositiveFloat, ...], BeforeValidator(listed)] | None = setting(
        None, "One for each name in `train`: its share of the samples. By default every sample comes once an epoch."
    )
    val: Texts | None = setting(None, "Shards that choose the best model. Without them, the last is kept.")
    test: Texts | None = setting(None, "Shards that are scored once, at the end.")
    budget: int = setting(
        512, "Pieces, or words and marks, in a micro-batch. A larger set gets a batch to itself.", gt=0
    )
    sets: int | None = setting(None, "The most sets in a micro-batch, within that budget.", gt=0)
    workers: int = setting(0, "Loader processes per rank.", ge=0)
    shuffle: int = setting(1000, "Neighbouring records that are shuffled together.", gt=0)
    val_limit: int | None = setting(None, "Validate on the first so many records.", gt=0)
    cache: bool = setting(True, "Keep a frozen encoder's output for `data.train`. A single pass has no use for it.")
    max_bad_share: float = setting(
        0.05, "Samples that cannot be decoded are skipped and counted, up to this share.", ge=0, lt=1
    )
    allow_pipe: bool = setting(False, "Let shards be `pipe:` commands, which run in a shell.")
    image_key: str | None = setting(
        None, "The field to read where a sample has several images, such as `jpg` or `jpg;png`."
    )

    @model_validator(mode="after")
    def _each_source_has_a_weight(self) -> Self:
        if self.weights and len(self.weights) != len(self.train):
            raise ValueError(f"data.weights has {len(self.weights)} numbers, and data.train {len(self.train)} names")
        return self

    @field_serializer("train", "val", "test")
    def _stored_without_secrets(self, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and tuple(map(without_secrets, names))


class TrainConfig(Section):
    steps: int = setting(0, "Optimiser steps. Give this or `epochs`. 0 saves the untrained model.", ge=0)
    epochs: float | None = setting(None, "Passes over `data.train`, from which the steps are estimated.", gt=0)
    global_budget: int | None = setting(
        None, "As `data.budget`, for a whole step on all ranks. The run is then the same on any number of them.", gt=0
    )
    optimiser: Literal["adamw", "adafactor", "muon"] = setting(
        "adamw", "Muon orthogonalises the updates of matrices. Adafactor needs `zero: 0`."
    )
    betas: tuple[Beta, Beta] = setting((0.9, 0.98), "Of AdamW, which also serves Muon for vectors.")
    lr: float = setting(1e-3, "The peak learning rate.", gt=0)
    encoder_lr: float | None = setting(None, "The encoder's peak rate, if it differs.", gt=0)
    lr_width: int | None = setting(
        None, "A matrix with more inputs than this gets a lower rate, so that one `lr` suits every width.", gt=0
    )
    weight_decay: float = setting(0.01, "Applied to matrices only.", ge=0)
    warmup: float = setting(0.05, "The share of the steps in which the rate rises.", ge=0, le=1)
    warmup_steps: int | None = setting(None, "In place of that share.", ge=0)
    decay: Literal["linear", "cosine", "wsd", "none"] = setting(
        "linear", "How the rate then falls. Under `wsd` it stays, and falls linearly in the last `decay_share`."
    )
    decay_share: float = setting(0.2, "Of the steps, for `wsd`.", gt=0, le=1)
    final_lr_share: float = setting(0.0, "Of the peak: where the rate ends.", ge=0, le=1)
    clip: float = setting(1.0, "The largest gradient norm; 0 is off.", ge=0)
    accumulate: int = setting(
        1, "Micro-batches per rank and step, without `global_budget`. The loss is averaged over all elements.", gt=0
    )
    ema: float = setting(
        0.0, "Decay of averaged weights, which are then those validated and saved; 0 is off.", ge=0, lt=1
    )
    precision: Literal["auto", "fp32", "bf16"] = setting(
        "auto", "`auto` is bf16 autocast where the hardware has it. Weights and positions stay fp32."
    )
    zero: int = setting(0, "The ZeRO stage.", ge=0, le=3)
    offload: bool = setting(False, "Keep the optimiser in CPU memory.")
    activation_checkpointing: bool = setting(False, "Keep only each layer's input, and compute the rest again.")
    compile: bool = setting(False, "Run the layers through `torch.compile`.")
    graphs: bool = setting(True, "Replay CUDA graphs. ZeRO 3 and activation checkpointing have none.")
    deepspeed: str | None = setting(None, "A JSON file of further DeepSpeed settings.")
    profile: Annotated[int, BeforeValidator(_steps_to_profile)] = setting(
        0, "Steps to trace with torch's profiler; `true` is 3.", ge=0
    )
    log_every: int = setting(20, "Steps between rows of metrics.", gt=0)
    validate_every: int = setting(1000, "Steps between validations. The last step has one too.", gt=0)
    validate_with: Texts = setting((), "`key=value` changes for validation only, such as `[task.erosion=2]`.")
    test_untrained: bool = setting(False, "Also score, on `data.test`, the weights that training began with.")
    checkpoint_every: int = setting(1000, "Steps between checkpoints.", gt=0)
    keep_checkpoints: int = setting(2, "How many of the newest are kept.", ge=2)
    timeout: float = setting(600.0, "Seconds without progress on any rank, after which the job ends.", ge=5)
    trackers: Annotated[tuple[Literal["wandb", "mlflow"], ...], BeforeValidator(listed)] = setting(
        (), "Also send the run to `wandb`, `mlflow` or both."
    )

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if not {"steps", "epochs"} & self.model_fields_set or (self.steps and self.epochs):
            raise ValueError("give one of train.steps and train.epochs")
        if self.global_budget and self.accumulate > 1:
            raise ValueError("train.global_budget sets the micro-batches of a step; raise it, and not train.accumulate")
        if self.optimiser == "adafactor" and self.zero:
            raise ValueError(
                "Adafactor needs train.zero=0: ZeRO flattens parameters, so it could no longer see matrices and would "
                "silently become another algorithm"
            )
        if self.offload and not self.zero:
            raise ValueError("train.offload needs train.zero of 1 or more")
        return self


class RunConfig(ModelConfig):
    data: DataConfig = setting(..., "The shards, and how batches are drawn from them.")
    train: TrainConfig = setting(..., "The optimiser, and the run's schedule.")
    out: str = setting(..., "The run folder: new, empty, or a run to resume.", min_length=1)
    seed: int = setting(0, "The source of all randomness.", ge=0)
    init: str | None = setting(
        None,
        "A model to start from, whose shapes fit. If just one of the two has a denoiser, only its encoder is taken.",
    )
    init_only: Texts | None = setting(
        None, "The parts to take from it, such as `encoder`; or OURS=THEIRS, if a name differs there."
    )
    plugins: Texts = setting((), "Python files of your own parts, relative to the config that names them.")
    backend: Backend = setting("auto", "Which kernels run; `auto` takes Triton on a GPU.")

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if not self.method.trainable:
            raise ValueError(f"the method '{self.method.kind}' has no weights to train")
        return self
