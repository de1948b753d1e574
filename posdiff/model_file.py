"""A trained model, or a voting ensemble of them, in one safetensors file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from posdiff import ops
from posdiff.config.loading import checked
from posdiff.config.model import ModelConfig
from posdiff.errors import InputError
from posdiff.methods.base import Trainable
from posdiff.methods.classical import CLASSICAL_SOLVERS
from posdiff.tensor_file import prefixed, read_tensors, under, write_tensors

MODEL_NAME = "model.safetensors"
SHIPPED = {"puzzle": Path(__file__).parent / "weights" / "puzzle.safetensors"}
_KIND = "posdiff model"


class StoredModel(NamedTuple):
    config: ModelConfig
    weights: Mapping[str, Tensor]

    def build(self, backend: ops.Backend = "auto") -> Trainable:
        with torch.random.fork_rng(devices=[]):
            model = self.config.build(backend)
        load_weights(model, self.weights)
        return model.eval()


def load_weights(model: Trainable, weights: Mapping[str, Tensor]) -> None:
    own = model.state_dict()
    for name in sorted(own.keys() | weights.keys()):
        stored, wanted = (list(side[name].shape) if name in side else "absent" for side in (weights, own))
        if stored != wanted:
            raise InputError(
                f"the weights do not fit the config: {name} is {stored} in the file, {wanted} in the model"
            )
    model.load_state_dict(weights)


def find_model(model: str | Path) -> Path:
    """A bare name means the shipped weights, even beside a folder of that name; write ./puzzle for that."""
    if isinstance(model, str) and model in SHIPPED:
        return SHIPPED[model]
    path = Path(model).expanduser()
    if path.is_dir() and not (path / MODEL_NAME).is_file():
        raise InputError(f"the folder {path} holds no {MODEL_NAME}")
    if not path.exists():
        names = ", ".join([*SHIPPED, *CLASSICAL_SOLVERS])
        raise InputError(f"the model {path} does not exist; give a run folder, a .safetensors file or one of {names}")
    return path / MODEL_NAME if path.is_dir() else path


def write_model(path: Path, model: StoredModel, **notes: Any) -> None:
    write_tensors(path, _KIND, model.weights, {"config": model.config.model_part().model_dump(mode="json"), **notes})


def write_ensemble(path: Path, members: Sequence[StoredModel]) -> None:
    tasks = {member.config.task.kind for member in members}
    if len(members) < 2 or len(tasks) > 1 or members[0].config.task.dims != 1:
        raise InputError(
            f"voting needs two or more models of one task with sequences, not {len(members)} of {sorted(tasks)}"
        )
    weights: dict[str, Tensor] = {}
    for index, member in enumerate(members):
        weights |= prefixed(str(index), member.weights)
    write_tensors(path, _KIND, weights, {"config": [member.config.model_dump(mode="json") for member in members]})


def read_models(path: Path, overrides: Sequence[str] = ()) -> tuple[list[StoredModel], dict[str, Any]]:
    """The file's model, or the members of its ensemble; and the notes that it was written with."""
    weights, notes = read_tensors(path, _KIND)
    config = notes.pop("config")
    if isinstance(config, dict):
        return [StoredModel(checked(ModelConfig, config, overrides), weights)], notes
    members = [checked(ModelConfig, member, overrides) for member in config]
    return [StoredModel(member, under(str(index), weights)) for index, member in enumerate(members)], notes
