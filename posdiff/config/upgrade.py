"""What earlier releases stored, as today's. Nothing past this step knows of them."""

from typing import Any

Tree = dict[str, Any]


def upgrade(config: Tree) -> Tree:
    """For the config of a model or a run. YAML files state no version, so the keys themselves tell."""
    denoiser, method = config.get("denoiser"), config.get("method")
    if not (isinstance(denoiser, dict) and isinstance(method, dict) and denoiser.get("kind") == "seam"):
        return config
    denoiser = dict(denoiser)
    islands = str(denoiser.pop("islands", 0))  # 0 meant a search without any, which the default replaces
    return config | {"denoiser": denoiser, "method": method if islands == "0" else method | {"islands": islands}}


def upgrade_progress(progress: Tree) -> Tree:
    """For a checkpoint's. In format version 1 each rank had one stream, whose partitions each read one source."""
    if "lanes" not in progress:
        return progress
    kept = {key: value for key, value in progress.items() if key not in ("lanes", "loss_window")}
    streams = [[(number, [cursor]) for number, cursor in partitions] for partitions in progress["lanes"]]
    return kept | {"streams": streams, "sums": dict(zip(("loss", "skipped"), progress["loss_window"], strict=True))}
