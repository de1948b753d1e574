"""A checkpoint is a folder. Each rank writes its fragments with torch's distributed checkpointing, as safetensors, and
reads back whichever runs of values it now holds. The folder gets its name once all have written.
"""

import hashlib
import shutil
import warnings
from collections import ChainMap
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed.checkpoint as dcp
from torch import Tensor
from torch.distributed.checkpoint import metadata, planner
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from posdiff.core.errors import InputError, first_line
from posdiff.io import pulse
from posdiff.io.console import log
from posdiff.io.staging import STAGING_MARK
from posdiff.io.tensor_file import DamagedFile, read_tensors, write_tensors
from posdiff.training.cluster import Cluster
from posdiff.training.fragments import Fragment, Fragments

_KIND = "posdiff checkpoint"
_MANIFEST = "manifest.safetensors"
_FILE_BYTES = 2**26  # a file is put together in memory


def _chunk(fragment: Fragment) -> metadata.ChunkStorageMetadata:
    return metadata.ChunkStorageMetadata(torch.Size([fragment.start or 0]), torch.Size([fragment.values.numel()]))


class _SavePlanner(dcp.DefaultSavePlanner):
    """Of one rank alone, so that writing in the background needs no collective."""

    def __init__(self, fragments: Fragments) -> None:
        super().__init__()
        self.fragments = fragments

    def create_local_plan(self) -> planner.SavePlan:
        def item(name: str, fragment: Fragment) -> planner.WriteItem:
            chunk, properties = _chunk(fragment), metadata.TensorProperties(fragment.values.dtype)
            data = planner.TensorWriteData(chunk, properties, torch.Size([fragment.shape.numel()]))
            return planner.WriteItem(
                metadata.MetadataIndex(name, chunk.offsets), planner.WriteItemType.SHARD, tensor_data=data
            )

        return planner.SavePlan([item(*entry) for entry in self.fragments.items()])

    def lookup_object(self, index: metadata.MetadataIndex) -> Tensor:
        pulse.beat()
        return self.fragments[index.fqn].values.flatten()


def _write_files(folder: Path, fragments: Fragments, rank: int) -> list[Path]:
    starts = accumulate((one.values.nbytes for one in fragments.values()), initial=0)
    files = {name: 1 + start // _FILE_BYTES for name, start in zip(fragments, starts, strict=False)}
    writer, saving = dcp.HuggingFaceStorageWriter(str(folder), files, save_distributed=True), _SavePlanner(fragments)
    writer.per_thread_copy_ahead = 0  # the values are already on the host
    folder.mkdir(parents=True, exist_ok=True)
    (plan,) = writer.prepare_global_plan([saving.create_local_plan()])
    writer.write_data(replace(plan, storage_data=plan.storage_data | {"shard_index": rank + 1}), saving).wait()
    return list(folder.glob(f"shard-{rank + 1:05d}-*"))


class _LoadPlanner(dcp.DefaultLoadPlanner):
    def __init__(self, fragments: Fragments) -> None:
        super().__init__()
        self.fragments = fragments

    def create_local_plan(self) -> planner.LoadPlan:
        stored: Any = self.metadata
        wanted = ((name, stored.state_dict_metadata[name], [_chunk(one)]) for name, one in self.fragments.items())
        return planner.LoadPlan([item for entry in wanted for item in create_read_items_for_chunk_list(*entry)])

    def lookup_tensor(self, index: metadata.MetadataIndex) -> Tensor:
        pulse.beat()
        return self.arrived[index.fqn]

    def load(self, folder: Path) -> None:
        """Tensors are stored flat, and those with channels last have no flat view."""
        flats = {name: one.values.detach().contiguous() for name, one in self.fragments.items()}
        self.arrived = {name: flat.view(-1) for name, flat in flats.items()}
        with warnings.catch_warnings(action="ignore"):  # that this rank reads alone
            dcp.load({}, storage_reader=dcp.HuggingFaceStorageReader(str(folder)), planner=self, no_dist=True)
        for name, fragment in self.fragments.items():
            fragment.values.detach().copy_(flats[name])


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    pulse.beat()
    return digest


class Checkpoint(NamedTuple):
    """Format version 1 is one file of whole tensors, which needs no manifest."""

    path: Path
    fields: dict[str, Any]
    shapes: dict[str, torch.Size]

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        tensors, fields = read_tensors(path / _MANIFEST if path.is_dir() else path, _KIND)
        shapes = fields.get("shapes") or {name: tensor.shape for name, tensor in tensors.items()}
        return cls(path, fields, {name: torch.Size(shape) for name, shape in shapes.items()})

    def check(self, rank: int, ranks: int) -> None:
        """This rank's share of the files."""
        for name, digest in sorted(self.fields.get("files", {}).items())[rank::ranks]:
            if not (file := self.path / Path(name).name).is_file() or _digest(file) != digest:
                raise DamagedFile(f"{file} is damaged, or missing")

    def read_into(self, fragments: Fragments) -> None:
        for name, fragment in fragments.items():
            if self.shapes.get(name) != fragment.shape:
                raise InputError(f"{self.path} does not fit the config: its {name} is absent, or has another shape")
        if self.path.is_dir():
            return _LoadPlanner({name: one for name, one in fragments.items() if one.values.numel()}).load(self.path)
        tensors = read_tensors(self.path, _KIND)[0]
        for name, fragment in fragments.items():
            fragment.values.detach().copy_(fragment.cut_from(tensors[name]))


def checkpoint_paths(folder: Path) -> list[Path]:
    """Newest first."""
    paths = (path for path in folder.glob("step-*") if path.suffix in ("", ".safetensors"))
    return sorted(paths, key=lambda path: (path.stem, path.is_dir()), reverse=True)


def _remove(path: Path) -> None:
    """It first loses its name, so a kill leaves no half of a checkpoint."""
    doomed = path.replace(path.with_name(f"{STAGING_MARK}old-{path.name}"))
    shutil.rmtree(doomed, ignore_errors=True) if doomed.is_dir() else doomed.unlink()


def newest_sound(folder: Path, cluster: Cluster) -> Checkpoint | None:
    """Damaged newer ones are set aside, or rotation would count them and delete sound ones."""
    damaged: list[tuple[Path, DamagedFile]] = []
    for path in cluster.from_leader(lambda: checkpoint_paths(folder)):
        try:
            checkpoint = cluster.from_leader(partial(Checkpoint.open, path))
            cluster.on_all(partial(checkpoint.check, cluster.rank, cluster.ranks))
        except DamagedFile as error:
            damaged.append((path, error))
            continue
        for bad, reason in damaged if cluster.is_leader else ():
            log.warning(f"{reason}; falling back to {path.name}")
            if (aside := bad.with_suffix(".damaged")).exists():
                _remove(aside)
            bad.replace(aside)
        return checkpoint
    if damaged:
        raise InputError(f"every checkpoint in {folder} is damaged: {damaged[0][1]}")
    return None


class CheckpointWriter:
    """Training stands still only while the state is copied. All ranks must call `start` and `finish` together."""

    def __init__(self, folder: Path, keep: int, cluster: Cluster) -> None:
        self.folder, self.keep, self.cluster = folder, keep, cluster
        self._thread, self._copies = ThreadPoolExecutor(1), dict[str, Tensor]()
        self._pending: tuple[Path, Mapping[str, Any], Future[Any]] | None = None

    @property
    def is_writing(self) -> bool:
        return self._pending is not None and not self._pending[2].done()

    def start(self, step: int, fields: Mapping[str, Any], state: Fragments) -> None:
        self.finish()
        target = self.folder / f"step-{step:09d}"
        if self.cluster.from_leader(target.exists):  # only a step changes the tensors
            self.cluster.on_leader(
                lambda: write_tensors(target / _MANIFEST, _KIND, {}, {**Checkpoint.open(target).fields, **fields})
            )
            return
        for name in state.keys() - self._copies.keys():
            self._copies[name] = torch.empty(state[name].values.shape, dtype=state[name].values.dtype)
        copied = {name: one.holding(self._copies[name].copy_(one.values.detach())) for name, one in state.items()}
        self._pending = target, fields, self._thread.submit(self._write, _staging(target), copied)

    def _write(self, folder: Path, state: Fragments) -> tuple[dict[str, str], dict[str, list[int]]]:
        """Returns the digest of each file, and the shape of each tensor that begins on this rank."""
        filled = {name: one for name, one in state.items() if one.values.numel()}
        try:
            files = {path.name: _digest(path) for path in _write_files(folder, filled, self.cluster.rank)}
        except OSError as error:
            raise InputError(f"cannot write a checkpoint to {self.folder}: {first_line(error)}") from error
        return files, {name: list(one.shape) for name, one in state.items() if not one.start}

    def finish(self) -> None:
        """Waits for every rank's files, and then makes them a checkpoint. If any failed, the last one stands."""
        if self._pending is None:
            return
        (target, fields, writing), self._pending = self._pending, None
        try:
            written = self.cluster.gather(self.cluster.on_all(writing.result))
            self.cluster.on_leader(lambda: self._commit(target, fields, written))
        except InputError:
            if self.cluster.is_leader:
                shutil.rmtree(_staging(target), ignore_errors=True)
            raise

    def _commit(self, target: Path, fields: Mapping[str, Any], written: list[Any]) -> None:
        files, shapes = (dict(ChainMap(*of_ranks)) for of_ranks in zip(*written, strict=True))
        write_tensors(_staging(target) / _MANIFEST, _KIND, {}, {**fields, "files": files, "shapes": shapes})
        try:
            _staging(target).replace(target)
            for path in checkpoint_paths(self.folder)[self.keep :]:
                _remove(path)
        except OSError as error:
            raise InputError(f"cannot write {target}: {first_line(error)}") from error

    def close(self) -> None:
        self._thread.shutdown()


def _staging(target: Path) -> Path:
    return target.with_name(f"{STAGING_MARK}{target.name}")
