"""YAML files and key=value arguments into checked configs."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from posdiff import registry
from posdiff.config.plugins import load_plugins
from posdiff.config.run import RunConfig
from posdiff.config.sweeps import expanded
from posdiff.config.upgrade import Tree, upgrade
from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_CONFIG_BYTES, MAX_CONFIG_VALUES
from posdiff.core.section import Section, listed
from posdiff.io.console import log
from posdiff.io.run_folder import RunFolder
from posdiff.io.text import read_text

S = TypeVar("S", bound=Section)

DEMO = "puzzle/demo"
_SHARD_KEYS = ("data.train", "data.val", "data.test")
_ALTERNATIVES = {"steps": "epochs", "epochs": "steps", "warmup": "warmup_steps"}  # giving one drops an inherited other
_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _Loader(yaml.SafeLoader):
    """Leaves every scalar but null as text, for its field to convert: YAML 1.1 misreads 1e-4, 010 and no."""

    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases can make a few lines stand for billions of values, or for themselves."""
        unseen = [node]
        for _ in range(MAX_CONFIG_VALUES):
            if not unseen:
                return super().construct_document(node)
            if not isinstance(seen := unseen.pop(), yaml.ScalarNode):
                unseen += seen.value if isinstance(seen, yaml.SequenceNode) else chain.from_iterable(seen.value)
            if len(unseen) > MAX_CONFIG_VALUES:
                break
        raise yaml.MarkedYAMLError(problem=f"with its aliases written out, it has over {MAX_CONFIG_VALUES:,} values")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in names:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark)
            names.add(key.value)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, name: str) -> Any:
    try:
        return yaml.load(re.sub(r"[ \t]+$", "", text, flags=re.MULTILINE), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name} is not valid YAML") from error


def _locate(name: str, beside: Path) -> Path:
    bundled = BUNDLED / name.removeprefix("configs/")
    for path in (beside / name, bundled, bundled.parent / f"{bundled.name}.yaml"):
        if path.is_file():
            return path
    known = sorted(path.relative_to(BUNDLED).with_suffix("").as_posix() for path in BUNDLED.glob("*/*.yaml"))
    raise InputError(f"the config {name} does not exist; the bundled ones are {', '.join(known)}")


def read_tree(path: Path, children: tuple[Path, ...] = ()) -> Tree:
    if path.resolve() in children:
        raise InputError(f"{path} extends itself")
    tree = _parse_yaml(read_text(path, limit=MAX_CONFIG_BYTES), str(path))
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold keys and values")
    if tree.get("plugins"):
        tree["plugins"] = [
            str((path.parent / Path(str(file)).expanduser()).absolute()) for file in listed(tree["plugins"])
        ]
    if (parent := tree.pop("extends", None)) is None:
        return tree
    return _merged(read_tree(_locate(str(parent), path.parent), (*children, path.resolve())), tree)


def _merged(base: Any, change: Any) -> Any:
    """A section that names another kind replaces the old one, whose keys would mean nothing to it."""
    if not isinstance(base, dict) or not isinstance(change, dict):
        return change
    if change.get("kind", base.get("kind")) != base.get("kind"):
        return change
    replaced = {_ALTERNATIVES.get(key) for key, value in change.items() if value is not None} - change.keys()
    base = {key: value for key, value in base.items() if key not in replaced}
    merged = base | {key: _merged(base.get(key), value) for key, value in change.items()}
    return merged | {"denoiser": None} if "denoiser" in base and _drops_the_denoiser(change) else merged


def _drops_the_denoiser(change: Tree) -> bool:
    """A method that has none does not inherit one."""
    kind = change["method"].get("kind") if isinstance(change.get("method"), dict) else None
    if "denoiser" in change or not isinstance(kind, str) or kind not in registry.KINDS["methods"]:
        return False
    return "denoiser" not in registry.part_class("methods", kind).sections


def _parsed(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"expected key=value, not {override!r}")
    structured = re.fullmatch(r'\[.*\]|\{\s*("?\w+"?:.*)?\}|null', text.strip(), re.DOTALL)
    return key.strip(), _parse_yaml(text, key) if structured else text


def _changes(overrides: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """A shell turns data.train=a/{0..9}.tar into ten overrides in a row, which are meant as one list."""
    for key, repeats in groupby(map(_parsed, overrides), lambda change: change[0]):
        values = [value for _, value in repeats]
        if key in _SHARD_KEYS and len(values) > 1 and all(isinstance(value, str) for value in values):
            log.info(f"{key} is given {len(values)} times in a row, and all of them are used")
            yield key, values
        else:
            yield from ((key, value) for value in values)


def _with_overrides(tree: Tree, overrides: Sequence[str]) -> Tree:
    given: dict[str, Any] = {}
    for key, change in _changes(overrides):
        if given.get(key, change) != change and not isinstance(change, dict):
            log.warning(f"{key} is given more than once, so {change} replaces {given[key]}")
        given[key] = change
        for part in reversed(key.split(".")):
            change = {part: change}
        tree = _merged(tree, change)
    return tree


def _known_keys(section: type[Section] = Section) -> Iterator[str]:
    for subclass in section.__subclasses__():
        yield from subclass.model_fields
        yield from _known_keys(subclass)


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        name = str(problem["loc"][-1])
        known = set(_known_keys())
        close = [] if name in known else difflib.get_close_matches(name, known, 2)
        close.sort(key=lambda guess: sorted(guess) != sorted(name))  # letters that changed places, first
        return f"unknown key '{key}'" + "".join(f"; did you mean '{guess}'?" for guess in close[:1])
    if problem["type"] == "missing":
        return f"the key '{key}' is missing"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{key}: {problem['msg'][0].lower()}{problem['msg'][1:]}, not {problem['input']!r:.80}"


def checked(section: type[S], tree: Tree, overrides: Sequence[str] = (), finish: Callable[[Tree], Tree] = dict) -> S:
    changed = upgrade(finish(_with_overrides(tree, overrides)))
    try:
        config = section.model_validate(changed)
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from error
    for key, old, new in _reset_keys(tree, changed, config.model_dump(mode="json")):
        log.warning(f"another kind starts from its defaults, so {key} is now {new}; add {key}={old} to keep it")
    return config


def _reset_keys(old: Tree, given: Tree, resolved: Tree, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The keys that two kinds share, and whose values were lost when an override changed the kind."""
    for key in (key for key in old if key in resolved):
        if key not in given and str(old[key]).lower() != str(resolved[key]).lower():
            yield prefix + key, old[key], resolved[key]
        elif all(isinstance(tree.get(key), dict) for tree in (old, given, resolved)):
            yield from _reset_keys(old[key], given[key], resolved[key], f"{prefix}{key}.")


def overridden(config: S, overrides: Sequence[str]) -> S:
    return checked(type(config), config.model_dump(mode="json"), overrides)


def load_run_config(arguments: Sequence[str]) -> RunConfig:
    """From `[CONFIG] [key=value ...]`."""
    named = bool(arguments) and ("=" not in arguments[0] or Path(arguments[0]).is_file())
    return run_config(arguments[0] if named else DEMO, arguments[named:])


def run_config(name: str, overrides: Sequence[str]) -> RunConfig:
    return checked(RunConfig, read_tree(_locate(name, Path())), overrides, _prepared)


def _prepared(tree: Tree) -> Tree:
    """Only for a config that the user has named: one that merely lies in a run folder runs no code."""
    tree = expanded(tree)
    for file in listed(tree.get("plugins") or []):
        load_plugins(str(file))
    return tree


def stored_run(folder: RunFolder) -> RunConfig | None:
    """The config that a folder was last trained with, if it has one that can be read."""
    try:
        return checked(RunConfig, read_tree(folder.config))
    except InputError:
        return None


def as_yaml(config: Section) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def flattened(tree: Tree, prefix: str = "") -> Tree:
    """By dotted keys."""
    flat: Tree = {}
    for key, value in tree.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def differences(old: Any, new: Any, prefix: str = "") -> list[str]:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return [] if old == new else [f"{prefix[:-1]}: {old} -> {new}"]
    return [line for key in old | new for line in differences(old.get(key), new.get(key), f"{prefix}{key}.")]
