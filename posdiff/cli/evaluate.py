"""posdiff evaluate, compare, report, calibrate and export"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from posdiff.cli.options import MODEL_HELP, Device, Json, Overrides, Overwrite, split_overrides
from posdiff.core.errors import InputError
from posdiff.io.console import aligned, printable

_SYSTEM_HELP = f"{MODEL_HELP} Or a .jsonl file of predictions."
_SHARDS_HELP = "A folder, brace pattern, glob or URL."
_LIMIT_HELP = "Score only the first so many records."

Systems = Annotated[list[str], typer.Argument(metavar="MODEL... [KEY=VALUE]...", help=_SYSTEM_HELP)]
Limit = Annotated[int | None, typer.Option(min=1, help=_LIMIT_HELP)]
AllowPipe = Annotated[bool, typer.Option("--allow-pipe", help="Let the shards be a pipe: command.")]


def _tune() -> None:
    from posdiff.nn.hardware import tune_process

    tune_process()


def evaluate(
    model: Annotated[str, typer.Argument(help=_SYSTEM_HELP)],
    shards: Annotated[str, typer.Argument(help=_SHARDS_HELP)],
    overrides: Overrides = None,
    as_json: Json = False,
    predictions: Annotated[Path | None, typer.Option(help="Write each sample's solution to this .jsonl file.")] = None,
    limit: Limit = None,
    device: Device = None,
    allow_pipe: AllowPipe = False,
) -> None:
    """Score a model on shards, with 95% intervals."""
    from posdiff.evaluation import evaluate, summaries

    _tune()
    summary = evaluate.evaluate(
        model, shards, overrides or [], limit=limit, device=device, predictions=predictions, allow_pipe=allow_pipe
    )
    print(json.dumps(summary, indent=1) if as_json else summaries.describe_summary(summary))


def compare(
    arguments: Systems,
    shards: Annotated[str, typer.Option(help=_SHARDS_HELP)],
    form: Annotated[Literal["markdown", "latex", "csv"], typer.Option("--format", help="Of the table.")] = "markdown",
    metrics: Annotated[str, typer.Option(help="The columns, such as acc,pmr,tau,seconds.")] = "",
    limit: Limit = None,
    device: Device = None,
    allow_pipe: AllowPipe = False,
) -> None:
    """Score several models on the same shuffles, and test each against the best."""
    from posdiff.evaluation import tables
    from posdiff.evaluation.comparison import compared, solved_by_each
    from posdiff.evaluation.system import System, benchmark_for

    _tune()
    models, overrides = split_overrides(arguments, "model")
    systems = list(map(System, dict.fromkeys(models)))
    benchmark = benchmark_for(systems, shards, overrides, limit, allow_pipe)
    outcomes = [
        [solved.outcome for solved in results] for results in solved_by_each(systems, benchmark, overrides, device)
    ]
    rows, wanted = compared(systems, outcomes, benchmark.task), metrics.replace(",", " ").split()
    table = tables.entries(rows, tables.chosen_metrics(rows, wanted, benchmark.task.headline), benchmark.task.headline)
    print(
        tables.as_csv(rows, wanted)
        if form == "csv"
        else (tables.as_latex if form == "latex" else tables.as_markdown)(table)
    )


def report(
    arguments: Systems,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    shards: Annotated[str | None, typer.Option(help="Score on these, in place of each run's data.val.")] = None,
    limit: Annotated[int, typer.Option(min=1, help=_LIMIT_HELP)] = 500,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Write a comparison as one self-contained HTML page, with curves and examples."""
    from posdiff.evaluation.report.findings import examine
    from posdiff.evaluation.report.page import check_target, write_report
    from posdiff.evaluation.system import System
    from posdiff.io.outputs import check_replaceable, remember

    _tune()
    check_target(out)
    if not overwrite:
        check_replaceable(out)
    models, overrides = split_overrides(arguments, "model")
    write_report(examine(list(map(System, dict.fromkeys(models))), shards, overrides, limit, device), overrides, out)
    remember(out)
    print(printable(str(out)))


def calibrate(
    model: Annotated[str, typer.Argument(help=MODEL_HELP)],
    arguments: Annotated[
        list[str], typer.Argument(metavar="SHARDS... [KEY=VALUE]...", help="Data that the model did not train on.")
    ],
    out: Annotated[Path, typer.Option(help="The .safetensors file to write. It may be the model itself, or its run.")],
    variant: Annotated[
        list[str] | None, typer.Option(help="Task settings to solve under, such as 'task.erosion=2'. Repeatable.")
    ] = None,
    limit: Limit = None,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Fit a model's confidence, so that it is the chance of being right."""
    from posdiff.config.model_file import find_model, has_weights
    from posdiff.evaluation.calibrate import calibrate
    from posdiff.io.outputs import check_replaceable, remember
    from posdiff.io.run_folder import MODEL_NAME

    _tune()
    shards, overrides = split_overrides(arguments, "set of shards")
    target = out / MODEL_NAME if out.is_dir() else out
    if not has_weights(target):
        raise InputError(f"a calibrated model is a .safetensors file, not {target}")
    if not overwrite and target.resolve() != find_model(model).resolve():
        check_replaceable(target)
    found = calibrate(model, shards, variant or [], overrides, target, limit, device)
    remember(target)
    rows = [[printable(data), f"{right:.1%}", f"{before:.3f}", f"{after:.3f}"] for data, right, before, after in found]
    print(aligned([["", "in place", "calibration error before", "after"], *rows]))


def export(
    run: Annotated[str, typer.Argument(help="A run folder or a .safetensors file.")],
    folder: Annotated[Path, typer.Argument(help="A new folder, ready for `hf upload OWNER/NAME FOLDER`.")],
    difference: Annotated[
        bool, typer.Option("--difference", help="Store tuned weights as four-bit changes to the pretrained ones.")
    ] = False,
) -> None:
    """Write a model's weights and a model card, for the Hugging Face Hub."""
    from posdiff.evaluation import export

    export.export(run, folder, difference)
    print(printable(f"{folder}: add your data and licence to its README.md, then `hf upload OWNER/NAME` it"))
