"""${seed}, other keys and SLURM's numbers in a run's values, so that one command serves a whole sweep.

OmegaConf has this syntax, but refuses the ${HOME} of a `pipe:` command, and puts no bound on what references grow to.
"""

import os
import re
from typing import Any

from posdiff.config.run import RunConfig
from posdiff.core.errors import InputError
from posdiff.core.limits import MAX_CONFIG_BYTES, MAX_CONFIG_VALUES, check_limit
from posdiff.io.console import log

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_FROM_SLURM = ("SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID")


def expanded(tree: dict[str, Any]) -> dict[str, Any]:
    references, characters = 0, 0

    def value_of(name: str, trail: tuple[str, ...]) -> str:
        nonlocal references, characters
        if name in _FROM_SLURM:
            if name not in os.environ:
                raise InputError(f"${{{name}}} is not set; it is in a job that `sbatch --array` starts")
            return os.environ[name]
        if name in trail:
            raise InputError(f"${{{name}}} refers to itself")
        value: Any = {"seed": 0} | tree
        for part in name.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value is None or isinstance(value, dict | list):
            raise InputError(f"${{{name}}} needs a single value for the key {name}, in the config or the command")
        check_limit(references := references + 1, MAX_CONFIG_VALUES, "references, written out,")
        check_limit(characters := characters + len(str(value)), MAX_CONFIG_BYTES, "characters of references")
        return expand(str(value), (*trail, name))

    def replaced(match: re.Match[str], trail: tuple[str, ...]) -> str:
        if match[1] in _FROM_SLURM or match[1].partition(".")[0] in RunConfig.model_fields:
            return value_of(match[1], trail)
        if not match.string.startswith("pipe:"):  # where it is the shell's
            log.warning(f"{match[0]} is left as it is: only config keys and {', '.join(_FROM_SLURM)} expand")
        return match[0]

    def expand(value: Any, trail: tuple[str, ...] = ()) -> Any:
        if isinstance(value, dict):
            return {key: expand(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(expand, value))
        return _REFERENCE.sub(lambda match: replaced(match, trail), value) if isinstance(value, str) else value

    return expand(tree)
