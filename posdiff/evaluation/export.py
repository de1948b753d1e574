"""A model as a folder for the Hugging Face Hub: its weights, and a card."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from posdiff import __version__
from posdiff.config.loading import flattened
from posdiff.config.model_file import HUB, MODEL_KIND, StoredModel, find_model, has_weights, read_models, write_model
from posdiff.core.errors import InputError
from posdiff.evaluation.predictions import is_predictions
from posdiff.evaluation.summaries import describe_summary
from posdiff.evaluation.system import System
from posdiff.io.console import log
from posdiff.io.run_folder import MODEL_NAME
from posdiff.io.staging import check_free, staged
from posdiff.io.tensor_file import parts_of
from posdiff.nn.difference import difference, is_difference


def export(model: str, folder: Path, as_difference: bool = False) -> None:
    if is_predictions(model) or not has_weights(path := find_model(model)):
        raise InputError(f"{model} has no weights to export")
    check_free(folder, "folder")
    card = _card(System(model), as_difference)
    with staged(folder) as staging:
        staging.mkdir()
        members, notes = read_models(path)
        write_model(staging / MODEL_NAME, *([_as_difference(members, path)] if as_difference else members), **notes)
        if parts := parts_of(staging / MODEL_NAME, MODEL_KIND):  # so that the Hub's own tools can find each tensor
            index = {"metadata": {}, "weight_map": {name: part.name for part, names in parts.items() for name in names}}
            (staging / f"{MODEL_NAME}.index.json").write_text(json.dumps(index, indent=1), encoding="utf-8")
        (staging / "README.md").write_text(card, encoding="utf-8")


def _as_difference(members: list[StoredModel], source: Path) -> StoredModel:
    (config, weights), *others = members
    if others:
        raise InputError(f"{source} is an ensemble; export each member with --difference, and then let those vote")
    if not is_difference(weights):
        if not (pretrained := config.build("torch").pretrained_weights()):
            raise InputError(f"{source} tuned no pretrained weights, so it has no difference to store")
        weights = difference(weights, pretrained)
    return StoredModel(config, weights)


def _block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _yaml(tree: Any) -> str:
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True)


def _base_models(trees: list[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(value for tree in trees for key, value in flattened(tree).items() if key.endswith(".model"))
    for name in (name for name in names if name.startswith(("/", "local-dir:"))):
        log.warning(f"the model is built on the folder {name}, which whoever downloads it will need too")
    return [name for name in names if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)]


def _card(system: System, rounded: bool) -> str:
    trees, kind = [config.model_dump(mode="json") for config in system.configs], system.configs[0].task.kind
    header: dict[str, Any] = {"library_name": "posdiff", "tags": ["posdiff", "ordering", kind]}
    header |= {"base_model": bases} if (bases := _base_models(trees)) else {}
    parts = [
        f"---\n{_yaml(header)}---",
        f"# A posdiff model for the task `{kind}`",
        f"It puts unordered sets in order, and opens in posdiff {__version__} or later.",
        _block(
            f'import posdiff\n\nsolver = posdiff.load("{HUB}OWNER/NAME")\nslots = solver.solve(elements).slots',
            "python",
        ),
        "`slots[i]` is the place of element i.",
    ]
    if rounded:
        parts.append("It is stored as a rounded difference from its base models. Scores are from before the rounding.")
    rows, step = system.folder.rows() if system.folder else [], system.notes.get("step")
    results = {"Validation": [row["val"] for row in rows if "val" in row and row["step"] == step]}
    results["Test"] = [row["test"] for row in rows if "test" in row]
    for split, found in results.items():
        if found:
            parts += [f"## {split} scores", "Brackets hold 95% intervals.", _block(describe_summary(found[-1]))]
    parts += ["## Model", _block(_yaml(trees if len(trees) > 1 else trees[0]), "yaml")]
    if system.run:
        training = {"seed": system.run.seed, "train": system.run.train.model_dump(mode="json")}
        parts += ["## Training", f"These are the weights of step {step}.", _block(_yaml(training), "yaml")]
    return "\n\n".join(parts) + "\n"
