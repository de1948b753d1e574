"""A sampler's steps all launch the same small kernels, so a CUDA graph replays them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from posdiff.core.errors import first_line
from posdiff.diffusion.sampler import Predict


class _Recorder:
    """One stream and one memory pool for all graphs, so that each reuses the memory of the one before."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream, self.pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.latest: torch.cuda.CUDAGraph | None = None  # torch forbids a pool whose graphs have all gone

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            torch.cuda.current_stream(self.device).wait_stream(self.stream)

    def record(self, predict: Predict, held_x: Tensor, held_t: Tensor) -> Predict:
        graph = torch.cuda.CUDAGraph()
        # Not torch.cuda.graph(): it empties the allocator's cache, which costs more than a batch's replays save.
        with self.on_stream():
            graph.capture_begin(pool=self.pool, capture_error_mode="thread_local")
            try:
                prediction = predict(held_x, held_t)
            finally:
                graph.capture_end()
        self.latest = graph

        def replay(x_t: Tensor, t: Tensor) -> Tensor:
            held_x.copy_(x_t)
            held_t.copy_(t)
            graph.replay()
            return prediction

        return replay


class _Recorders(threading.local):
    """Graphs that share a pool must not run at once, so each thread has its own."""

    def __init__(self) -> None:
        self.by_device: dict[torch.device, _Recorder] = {}


_recorders = _Recorders()


def replayed(predict: Predict, device: torch.device) -> Predict:
    """The first call runs as usual, which compiles kernels and fills caches. The second is recorded.

    A result lasts until the next call, and the function until this thread records another.
    """
    if device not in _recorders.by_device:
        _recorders.by_device[device] = _Recorder(device)
    recorder, calls, step = _recorders.by_device[device], 0, predict

    def call(x_t: Tensor, t: Tensor) -> Tensor:
        nonlocal calls, step
        calls += 1
        if calls == 1:
            with recorder.on_stream():  # cuBLAS and cuSOLVER set up their workspaces for each stream
                return predict(x_t, t)
        if calls == 2:
            try:
                step = recorder.record(predict, x_t.clone(), t.clone())
            except RuntimeError as error:
                del _recorders.by_device[device]  # a failed capture can leave its pool unusable
                warnings.warn(f"sampling without a CUDA graph: {first_line(error)}", stacklevel=2)
        return step(x_t, t)

    return call
