"""posdiff config, plan and doctor"""

import json
from typing import Annotated

import typer

from posdiff.cli.options import Json, RunArguments


def config(arguments: RunArguments = None, as_json: Json = False) -> None:
    """Print a config with every default and change filled in."""
    from posdiff.config.loading import as_yaml, load_run_config

    resolved = load_run_config(arguments or [])
    print(resolved.model_dump_json(indent=1) if as_json else as_yaml(resolved).rstrip())


def plan(
    arguments: RunArguments = None,
    ranks: Annotated[int, typer.Option(min=1, help="GPUs, or processes, in all.")] = 1,
    peak_tflops: Annotated[float, typer.Option(min=1e-6, help="Of one; by default an H100's in bf16.")] = 989.0,
    utilisation: Annotated[float, typer.Option(min=1e-6, max=1, help="The share of that peak to assume.")] = 0.3,
    as_json: Json = False,
) -> None:
    """Say what a run will take, and check its shards, without building the model."""
    from posdiff.config.loading import load_run_config
    from posdiff.io.console import aligned
    from posdiff.training.plan import plan

    found = plan(load_run_config(arguments or []), ranks, peak_tflops * 1e12, utilisation)
    if as_json:
        return print(json.dumps(found, indent=1))
    memory = [
        [f"memory per rank, ZeRO {stage}", f"{size / 2**30:,.2f} GiB" + " (the config's)" * (stage == found["zero"])]
        for stage, size in found["memory_per_rank_by_zero_stage"].items()
    ]
    rows = [
        ["parameters", f"{found['parameters']:,}"],
        ["steps", f"{found['steps']:,}, of {found['micro_batches_per_step']} micro-batch(es) over {ranks} rank(s)"],
        [
            "FLOPs a step",
            f"{found['flops_per_step']:.2e}"
            + " (roughly, as 6 x parameters x tokens)" * (not found["flops_are_traced"]),
        ],
        *memory,
        ["checkpoint", f"{found['checkpoint_bytes'] / 2**30:,.2f} GiB"],
        ["epochs", f"{found['epochs']:,.2f}, of {found['samples']:,} samples"],
        ["loader workers per rank", f"{found['workers_needed']}, at this machine's speed"],
        ["hours", f"{found['hours']:,.2f}, at {utilisation:.0%} of {peak_tflops:g} TFLOP/s"],
    ]
    print(aligned(rows))


def doctor(as_json: Json = False) -> None:
    """Report the devices, the backend that would be chosen, and what is missing."""
    from posdiff.io.console import aligned
    from posdiff.training.doctor import examine_installation

    findings = examine_installation()
    rows = [
        [name, "; ".join(value) or "nothing" if isinstance(value, list) else value] for name, value in findings.items()
    ]
    print(json.dumps(findings, indent=1) if as_json else aligned(rows))
