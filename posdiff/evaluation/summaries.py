"""Results as plain text."""

from collections.abc import Mapping
from typing import Any

from posdiff.io.console import aligned

_PERCENTAGES = {"direct", "neighbour", "perfect", "acc", "acc_sentence", "pmr"}


def metric_label(metric: str) -> str:
    return f"{metric} %" if metric in _PERCENTAGES else metric


def describe_number(metric: str, value: float) -> str:
    return f"{100 * value:.1f}" if metric in _PERCENTAGES else f"{value:.3f}"


def describe_estimate(metric: str, estimate: Mapping[str, Any]) -> str:
    mean = describe_number(metric, estimate["mean"])
    if estimate["low"] is None:
        return mean
    return f"{mean} [{describe_number(metric, estimate['low'])}, {describe_number(metric, estimate['high'])}]"


def describe_summary(summary: Mapping[str, Mapping[str, Any]]) -> str:
    """A column for each case; brackets hold 95% intervals."""
    results = summary.values()
    rows = [["", *summary], ["sets", *(str(result["sets"]) for result in results)]]
    for metric in next(iter(results))["metrics"]:
        rows.append(
            [metric_label(metric), *(describe_estimate(metric, result["metrics"][metric]) for result in results)]
        )
    if any(result["seconds_per_set"] for result in results):
        rows.append(["seconds per set", *(f"{result['seconds_per_set']:.3f}" for result in results)])
    return aligned(rows)
