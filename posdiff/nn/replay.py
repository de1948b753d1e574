"""Work that launches the same small kernels again and again is recorded as a CUDA graph, and replayed."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor

from posdiff.core.errors import first_line

T = TypeVar("T")


class Recorder:
    """One stream and one memory pool for several graphs, so that each reuses the memory of the others."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream, self.pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.latest: torch.cuda.CUDAGraph | None = None  # torch forbids a pool whose graphs have all gone

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        """Work must first be done here unrecorded: that compiles kernels, and sets up cuBLAS for the stream."""
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            torch.cuda.current_stream(self.device).wait_stream(self.stream)

    def record(self, work: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
        """The result has no values until a replay."""
        try:
            return self._record(work)
        except RuntimeError:
            # A failed capture can spoil its pool. In torch 2.11 random numbers also fail, until one has ended well.
            self.pool = torch.cuda.graph_pool_handle()
            self._record(lambda: torch.zeros(1, device=self.device))
            raise

    def _record(self, work: Callable[[], T]) -> tuple[torch.cuda.CUDAGraph, T]:
        graph = torch.cuda.CUDAGraph()
        # Not torch.cuda.graph(): it empties the allocator's cache, which costs more than a batch's replays save.
        with self.on_stream():
            graph.capture_begin(pool=self.pool, capture_error_mode="thread_local")
            try:
                result = work()
            finally:
                graph.capture_end()
        self.latest = graph
        return graph, result


def warn_of_no_graph(error: Exception) -> None:
    cause = error.__context__ or error  # ending a spoiled capture raises too
    warnings.warn(f"going on without a CUDA graph: {first_line(cause)}", stacklevel=3)


class _Recorders(threading.local):
    """Graphs that share a pool must not run at once, so each thread has its own."""

    def __init__(self) -> None:
        self.by_device: dict[torch.device, Recorder] = {}


_recorders = _Recorders()


def replayed(function: Callable[..., T], device: torch.device) -> Callable[..., T]:
    """For a function of tensors whose shapes stay the same, with no gradients. Its second call is recorded.

    A result lasts until this thread next replays any such function.
    """
    if device.type != "cuda":
        return function
    if device not in _recorders.by_device:
        _recorders.by_device[device] = Recorder(device)
    recorder, calls, step = _recorders.by_device[device], 0, function

    def recorded(held: list[Tensor]) -> Callable[..., T]:
        graph, result = recorder.record(lambda: function(*held))

        def replay(*inputs: Tensor) -> Any:
            for target, source in zip(held, inputs, strict=True):
                target.copy_(source)
            graph.replay()
            return result

        return replay

    def call(*inputs: Tensor) -> T:
        nonlocal calls, step
        calls += 1
        if calls == 1:
            with recorder.on_stream():
                return function(*inputs)
        if calls == 2:
            try:
                step = recorded([one.clone() for one in inputs])
            except RuntimeError as error:
                warn_of_no_graph(error)
        return step(*inputs)

    return call
