"""Parts from a local Python file. Only a user's own command or config names one, and never a model file."""

import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

from posdiff import registry
from posdiff.core.decoder import Decoder
from posdiff.core.errors import InputError
from posdiff.core.method import DenoiserConfig, EncoderConfig, MethodConfig
from posdiff.core.task import Task

_BASES = {
    "tasks": Task, "encoders": EncoderConfig, "denoisers": DenoiserConfig, "decoders": Decoder, "methods": MethodConfig,
}  # fmt: skip


def load_plugins(file: str | Path) -> None:
    """Runs a Python file, and lets configs and models name the parts that it defines."""
    path = Path(file).expanduser()
    spec = importlib.util.spec_from_file_location(f"posdiff_plugin_{path.stem}", path)
    if not (spec and spec.loader and path.is_file()):
        raise InputError(f"the plug-in {path} is no Python file, or does not exist")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    classes = [one for _, one in inspect.getmembers(module, inspect.isclass) if one.__module__ == spec.name]
    parts = [(part, one) for one in classes for part, base in _BASES.items() if issubclass(one, base) and kind_of(one)]
    if not parts:
        raise InputError(f"{path} defines no task, encoder, denoiser, decoder or method that has a `kind`")
    for part, one in parts:
        registry.register(part, kind_of(one), one)


def kind_of(part: Any) -> str:
    """Empty for a base class, which only inherits one."""
    if issubclass(part, Decoder):
        return vars(part).get("kind", "")
    return part.model_fields["kind"].default if "kind" in inspect.get_annotations(part) else ""
