"""A trained model, or a voting ensemble of them, in one safetensors file; and the one lookup of a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from posdiff.config.loading import checked, read_tree
from posdiff.config.model import ModelConfig
from posdiff.config.overrides import within
from posdiff.core.backend import Backend
from posdiff.core.calibration import PLAIN
from posdiff.core.errors import InputError, first_line
from posdiff.core.method import Method
from posdiff.core.section import listed
from posdiff.io.run_folder import MODEL_NAME
from posdiff.io.tensor_file import LARGEST_FILE, parts_of, prefixed, read_fields, read_tensors, under, write_tensors

_NAMED = Path(__file__).parents[1] / "weights"
MODEL_KIND = "posdiff model"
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

    def download(name: str, revision: str | None) -> Path:
        try:
            return Path(hf_hub_download(repository, name, revision=revision, library_name="posdiff"))
        except Exception as error:  # the hub and its HTTP client each raise their own kinds
            raise InputError(f"cannot download {name} of {model}: {first_line(error)}") from error

    path = download(MODEL_NAME, revision or None)
    for part in parts_of(path, MODEL_KIND):
        download(part.name, path.parent.name)  # the folder is named for the commit
    return path


def has_weights(path: Path) -> bool:
    """A method that has none is stored as its config alone."""
    return path.suffix != ".yaml"


def suits_any_task(path: Path) -> bool:
    return not has_weights(path) and read_tree(path).get("task") == {"kind": "any"}


def write_model(path: Path, *members: StoredModel, largest_file: int = LARGEST_FILE, **notes: Any) -> None:
    """Several are an ensemble."""
    configs = [member.config.model_part().model_dump(mode="json") for member in members]
    if len(members) == 1:
        return write_tensors(path, MODEL_KIND, members[0].weights, {"config": configs[0], **notes}, largest_file)
    if len(tasks := {member.config.task.kind for member in members}) > 1:
        raise InputError(f"voting needs models of one task with sequences, not of {sorted(tasks)}")
    members[0].config.task.voting()
    weights = {
        name: one for at, member in enumerate(members) for name, one in prefixed(str(at), member.weights).items()
    }
    write_tensors(path, MODEL_KIND, weights, {"config": configs, **notes}, largest_file)


def read_configs(path: Path, overrides: Sequence[str] = ()) -> list[ModelConfig]:
    """Of the file's model, or of the members of its ensemble."""
    if has_weights(path):
        return [checked(ModelConfig, tree, overrides) for tree in listed(read_fields(path, MODEL_KIND)["config"])]
    tree = {key: value for key, value in read_tree(path).items() if key in ModelConfig.model_fields}
    if (config := checked(ModelConfig, tree, overrides)).method.trainable:
        raise InputError(f"{path} is a config whose method needs weights; give the run folder that it trained")
    return [config]


def read_models(path: Path, overrides: Sequence[str] = ()) -> tuple[list[StoredModel], dict[str, Any]]:
    """With the notes that the file was written with."""
    weights, notes = read_tensors(path, MODEL_KIND) if has_weights(path) else ({}, {})
    notes.pop("config", None)
    configs = read_configs(path, overrides)
    if within(overrides, "method") and configs[0].method != read_configs(path)[0].method:
        notes.get("calibration", {}).pop(PLAIN, None)  # another sampler or decoder has another kind of confidence
    if len(configs) == 1:
        return [StoredModel(configs[0], weights)], notes
    return [StoredModel(config, under(str(at), weights)) for at, config in enumerate(configs)], notes
