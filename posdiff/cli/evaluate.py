"""posdiff evaluate and posdiff report"""

import json
from pathlib import Path
from typing import Annotated

import typer

from posdiff.cli.options import MODEL_HELP, Device, Json, Overrides, open_solver
from posdiff.io.console import printable


def evaluate(
    model: Annotated[str, typer.Argument(help=f"{MODEL_HELP} Or a .jsonl file of another system's predictions.")],
    shards: Annotated[str, typer.Argument(help="A folder, brace pattern, glob or URL.")],
    overrides: Overrides = None,
    as_json: Json = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Score only the first so many records.")] = None,
    device: Device = None,
    allow_pipe: Annotated[bool, typer.Option("--allow-pipe", help="Let SHARDS be a pipe: command.")] = False,
) -> None:
    """Score a model on shards, with 95% intervals."""
    from posdiff.evaluation.evaluator import solve_source, summarise
    from posdiff.evaluation.feature_cache import with_features
    from posdiff.evaluation.predictions import score_predictions
    from posdiff.evaluation.summaries import describe_summary
    from posdiff.io.sources import open_source

    if model.lower().endswith(".jsonl"):
        summary = summarise(score_predictions(Path(model), open_source(shards, None, allow_pipe), limit))
    else:
        solver = open_solver(model, device, overrides, lambda: open_source(shards, None, allow_pipe).task or "puzzle")
        source = open_source(shards, solver.task.kind, allow_pipe).first(limit)
        source = with_features(source, solver.task, solver.method.frozen())
        summary = summarise(solved.outcome for solved in solve_source(solver, source, limit))
    print(json.dumps(summary, indent=1) if as_json else describe_summary(summary))


def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders.")],
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    shards: Annotated[str | None, typer.Option(help="Score on these, in place of each run's data.val.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Score only the first so many records.")] = 500,
    device: Device = None,
) -> None:
    """Write one self-contained HTML page that compares runs."""
    from posdiff.evaluation.report.findings import examine
    from posdiff.evaluation.report.page import write_report

    write_report([examine(run, shards, limit, device) for run in runs], out)
    print(printable(str(out)))
