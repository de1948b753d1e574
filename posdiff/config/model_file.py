"""A trained model, or a voting ensemble of them, in one safetensors file; and the one lookup of a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.config.loading import checked, read_tree
from posdiff.config.model import ModelConfig
from posdiff.core.backend import Backend
from posdiff.core.errors import InputError, first_line
from posdiff.core.method import Method
from posdiff.io.run_folder import MODEL_NAME
from posdiff.io.tensor_file import prefixed, read_tensors, under, write_tensors

_NAMED = Path(__file__).parents[1] / "weights"
_KIND = "posdiff model"
HUB = "hf-hub:"


class StoredModel(NamedTuple):
    config: ModelConfig
    weights: Mapping[str, Any]

    def build(self, backend: Backend, device: Any) -> Method:
        method = self.config.method.restore(self.config.parts(backend), self.weights, device)
        return self.config.rerank.reranking(method) if self.config.rerank else method


def find_model(model: str | Path) -> Path:
    """A bare name means a model that posdiff ships, even beside a folder of that name; write ./puzzle for that."""
    if isinstance(model, str) and model.startswith(HUB):
        return _from_the_hub(model)
    named = {path.stem: path for path in sorted(_NAMED.iterdir()) if path.suffix in (".safetensors", ".yaml")}
    path = named.get(model) if isinstance(model, str) else None
    path = path or Path(model).expanduser()
    if path.is_dir() and not (path / MODEL_NAME).is_file():
        raise InputError(f"the folder {path} holds no {MODEL_NAME}")
    if not path.exists():
        names = ", ".join(named)
        raise InputError(f"the model {path} does not exist; give a run folder, a .safetensors file or one of {names}")
    return path / MODEL_NAME if path.is_dir() else path


def _from_the_hub(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository, _, revision = model.removeprefix(HUB).partition("@")
    try:
        return Path(hf_hub_download(repository, MODEL_NAME, revision=revision or None, library_name="posdiff"))
    except Exception as error:  # the hub and its HTTP client each raise their own kinds
        raise InputError(f"cannot download {MODEL_NAME} of {model}: {first_line(error)}") from error


def has_weights(path: Path) -> bool:
    """A method that has none is stored as its config alone."""
    return path.suffix != ".yaml"


def suits_any_task(path: Path) -> bool:
    return not has_weights(path) and read_tree(path).get("task") == {"kind": "any"}


def write_model(path: Path, model: StoredModel, **notes: Any) -> None:
    write_tensors(path, _KIND, model.weights, {"config": model.config.model_part().model_dump(mode="json"), **notes})


def write_ensemble(path: Path, members: Sequence[StoredModel]) -> None:
    tasks = {member.config.task.kind for member in members}
    if len(members) < 2 or len(tasks) > 1:
        raise InputError(
            f"voting needs two or more models of one task with sequences, not {len(members)} of {sorted(tasks)}"
        )
    members[0].config.task.voting()
    weights: dict[str, Any] = {}
    for index, member in enumerate(members):
        weights |= prefixed(str(index), member.weights)
    write_tensors(path, _KIND, weights, {"config": [member.config.model_dump(mode="json") for member in members]})


def read_models(path: Path, overrides: Sequence[str] = ()) -> tuple[list[StoredModel], dict[str, Any]]:
    """The file's model, or the members of its ensemble; and the notes that it was written with."""
    if not has_weights(path):
        tree = {key: value for key, value in read_tree(path).items() if key in ModelConfig.model_fields}
        if (settings := checked(ModelConfig, tree, overrides)).method.trainable:
            raise InputError(f"{path} is a config whose method needs weights; give the run folder that it trained")
        return [StoredModel(settings, {})], {}
    weights, notes = read_tensors(path, _KIND)
    config = notes.pop("config")
    if isinstance(config, dict):
        return [StoredModel(checked(ModelConfig, config, overrides), weights)], notes
    members = [checked(ModelConfig, member, overrides) for member in config]
    return [StoredModel(member, under(str(index), weights)) for index, member in enumerate(members)], notes
