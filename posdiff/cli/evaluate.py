"""posdiff evaluate, compare, report and export"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from posdiff.cli.options import MODEL_HELP, Device, Json, Overrides, split_overrides
from posdiff.io.console import printable

_ENTRANT_HELP = f"{MODEL_HELP} Or a .jsonl file of predictions."
_SHARDS_HELP = "A folder, brace pattern, glob or URL."
_LIMIT_HELP = "Score only the first so many records."

Entrants = Annotated[list[str], typer.Argument(metavar="MODEL... [KEY=VALUE]...", help=_ENTRANT_HELP)]
Limit = Annotated[int | None, typer.Option(min=1, help=_LIMIT_HELP)]
AllowPipe = Annotated[bool, typer.Option("--allow-pipe", help="Let the shards be a pipe: command.")]


def _tune() -> None:
    from posdiff.nn.hardware import tune_process

    tune_process()


def evaluate(
    model: Annotated[str, typer.Argument(help=_ENTRANT_HELP)],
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
    arguments: Entrants,
    shards: Annotated[str, typer.Option(help=_SHARDS_HELP)],
    form: Annotated[Literal["markdown", "latex", "csv"], typer.Option("--format", help="Of the table.")] = "markdown",
    metrics: Annotated[str, typer.Option(help="The columns, such as acc,pmr,tau,seconds.")] = "",
    limit: Limit = None,
    device: Device = None,
    allow_pipe: AllowPipe = False,
) -> None:
    """Score several models on the same shuffles, and test each against the best."""
    from posdiff.evaluation import tables
    from posdiff.evaluation.comparison import compared, sittings
    from posdiff.evaluation.entrant import Entrant, set_exam

    _tune()
    models, overrides = split_overrides(arguments, "model")
    entrants = list(map(Entrant, dict.fromkeys(models)))
    exam = set_exam(entrants, shards, overrides, limit, allow_pipe)
    outcomes = [[solved.outcome for solved in own] for own in sittings(entrants, exam, overrides, device)]
    rows, wanted = compared(entrants, outcomes, exam.task), metrics.replace(",", " ").split()
    table = tables.entries(rows, tables.chosen_metrics(rows, wanted, exam.task.headline), exam.task.headline)
    print(
        tables.as_csv(rows, wanted)
        if form == "csv"
        else (tables.as_latex if form == "latex" else tables.as_markdown)(table)
    )


def report(
    arguments: Entrants,
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    shards: Annotated[str | None, typer.Option(help="Score on these, in place of each run's data.val.")] = None,
    limit: Annotated[int, typer.Option(min=1, help=_LIMIT_HELP)] = 500,
    device: Device = None,
) -> None:
    """Write a comparison as one self-contained HTML page, with curves and examples."""
    from posdiff.evaluation.entrant import Entrant
    from posdiff.evaluation.report.findings import examine
    from posdiff.evaluation.report.page import check_target, write_report

    _tune()
    check_target(out)
    models, overrides = split_overrides(arguments, "model")
    write_report(examine(list(map(Entrant, dict.fromkeys(models))), shards, overrides, limit, device), overrides, out)
    print(printable(str(out)))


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
