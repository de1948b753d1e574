"""A sampler's steps all launch the same small kernels, so a CUDA graph replays them."""

import warnings

import torch
from torch import Tensor

from posdiff.diffusion.sampler import Predict
from posdiff.errors import first_line


def replayed(predict: Predict) -> Predict:
    """The first call runs as usual, which compiles kernels and fills caches. The second is recorded."""
    calls, step = 0, predict

    def call(x_t: Tensor, t: Tensor) -> Tensor:
        nonlocal calls, step
        calls += 1
        if calls == 2:
            try:
                step = _record(predict, x_t.clone(), t.clone())
            except RuntimeError as error:
                warnings.warn(f"sampling without a CUDA graph: {first_line(error)}", stacklevel=2)
        return step(x_t, t)

    return call


def _record(predict: Predict, held_x: Tensor, held_t: Tensor) -> Predict:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(held_x.device)
    stream.wait_stream(torch.cuda.current_stream(held_x.device))
    # Not torch.cuda.graph(): it empties the allocator's cache, which costs more than a batch's replays save.
    with torch.cuda.stream(stream):
        predict(held_x, held_t)  # cuBLAS needs its workspace for this stream first
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            prediction = predict(held_x, held_t)
        finally:
            graph.capture_end()
    torch.cuda.current_stream(held_x.device).wait_stream(stream)

    def replay(x_t: Tensor, t: Tensor) -> Tensor:
        held_x.copy_(x_t)
        held_t.copy_(t)
        graph.replay()
        return prediction.clone()

    return replay
