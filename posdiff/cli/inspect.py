"""posdiff config and posdiff doctor"""

import json

from posdiff.cli.options import Json, RunArguments


def config(arguments: RunArguments = None, as_json: Json = False) -> None:
    """Print a config with every default and change filled in."""
    from posdiff.config.loading import as_yaml, load_run_config

    resolved = load_run_config(arguments or [])
    print(resolved.model_dump_json(indent=1) if as_json else as_yaml(resolved).rstrip())


def doctor(as_json: Json = False) -> None:
    """Report the devices, the backend that would be chosen, and what is missing."""
    from posdiff.io.console import aligned
    from posdiff.training.doctor import examine_installation

    findings = examine_installation()
    rows = [
        [name, "; ".join(value) or "nothing" if isinstance(value, list) else value] for name, value in findings.items()
    ]
    print(json.dumps(findings, indent=1) if as_json else aligned(rows))
