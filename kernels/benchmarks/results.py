"""Rows in a file, as text and as a plot."""

import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import Row

HEADER = (
    f"{'name':<38}{'peer':<19}{'speedup':>8}  {'ms [p10, p90]':<28}{'peer ms':>9}{'MiB':>8}{'peer MiB':>10}  of ceiling"
)


def read(path: Path) -> list[Row]:
    return json.loads(path.read_text())


def write(path: Path, rows: Sequence[Row]) -> None:
    """Whole or not at all, as a run may be killed at its deadline."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (partial := path.with_suffix(".partial")).write_text(json.dumps(rows, indent=1))
    partial.replace(path)


def append(path: Path, row: Row) -> None:
    write(path, [*read(path), row])


def line(row: Row) -> str:
    if "speedup" not in row:
        return f"{row['name']:<38}" + ", ".join(f"{key}: {value}" for key, value in row.items() if key != "name")
    times = "{:.3f} [{:.3f}, {:.3f}]".format(*row["ms"])
    memory = "" if row["mib"] is None else f"{row['mib']:8.1f}{row['peer_mib']:10.1f}"
    share = f"  {row['share_of_ceiling']:.0%}" if row["share_of_ceiling"] else ""
    share += "" if row["peer_agrees"] else f"  (the peer's result differs by {row['peer_difference']:.1e})"
    return (
        f"{row['name']:<38}{row['peer']:<19}{row['speedup']:7.2f}x  {times:<28}{row['peer_ms'][0]:9.2f}{memory}{share}"
    )


def plot(rows: Sequence[Row], target: Path) -> None:
    from matplotlib.figure import Figure

    if not (rows := [row for row in rows if "speedup" in row]):
        return
    figure = Figure((9, 1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", title=rows[0]["device"], xlabel="times as fast as the peer")
    speedups = [row["speedup"] for row in rows]
    bars = axes.barh(
        [f"{row['name']} / {row['peer']}" for row in rows],
        [speedup - 1 for speedup in speedups],
        left=1,
        color=["C0" if speedup >= 1 else "C3" for speedup in speedups],
    )
    axes.bar_label(bars, [f"{speedup:.1f}" for speedup in speedups], padding=2, fontsize=8)
    axes.set_xlim(min(*speedups, 1) / 1.5, max(speedups) * 2)
    axes.set_ylim(len(rows), -1)
    figure.savefig(target, dpi=110)
