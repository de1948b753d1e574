"""Results as plain text."""

from collections.abc import Mapping
from typing import Any

from posdiff.io.console import aligned

_PERCENTAGES = {"direct", "neighbour", "perfect", "acc", "acc_sentence", "pmr"}


def describe_estimate(metric: str, estimate: Mapping[str, Any]) -> str:
    scale, digits = (100, 1) if metric in _PERCENTAGES else (1, 3)
    mean, low, high = (None if value is None else f"{scale * value:.{digits}f}" for value in estimate.values())
    return f"{mean}" if low is None else f"{mean} [{low}, {high}]"


def describe_summary(summary: Mapping[str, Mapping[str, Any]]) -> str:
    """A column for each case; brackets hold 95% intervals."""
    results = summary.values()
    rows = [["", *summary], ["sets", *(str(result["sets"]) for result in results)]]
    for metric in next(iter(results))["metrics"]:
        label = f"{metric} %" if metric in _PERCENTAGES else metric
        rows.append([label, *(describe_estimate(metric, result["metrics"][metric]) for result in results)])
    if any(result["seconds_per_set"] for result in results):
        rows.append(["seconds per set", *(f"{result['seconds_per_set']:.3f}" for result in results)])
    return aligned(rows)
