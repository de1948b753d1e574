"""Bugs that a CPU would never show are planted in posdiff, and each must be caught."""

import gc
import threading

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import posdiff
from posdiff.nn import ops, ragged, replay
from posdiff.puzzle.seams import head, layout
from posdiff.training.adafactor import Adafactor
from pretend_cuda import GPU
from support import puzzle


@pytest.fixture(autouse=True)
def _own_graph_pool(monkeypatch):
    monkeypatch.setattr(replay, "_recorders", replay._Recorders())


def solve(device="cuda:0"):
    given, answer = puzzle(3)
    solution = posdiff.load("puzzle-0.2", device=device, backend="torch").solve(given.elements, given.grid)
    np.testing.assert_array_equal(solution.slots, answer.slots)


def test_nothing_planted():
    solve("cuda:1")


def test_a_table_left_on_the_host(monkeypatch):
    monkeypatch.setattr(layout, "constant", lambda values, device: torch.tensor(values))
    solve("cpu")
    with pytest.raises(RuntimeError, match="same device"):
        solve()


def test_a_table_sent_to_the_default_gpu(monkeypatch):
    monkeypatch.setattr(layout, "constant", lambda values, device: ragged.constant(values, torch.device("cuda:0")))
    solve()
    with pytest.raises(RuntimeError, match="same device"):
        solve("cuda:1")


def test_numpy_of_a_tensor_on_the_device(monkeypatch):
    monkeypatch.setattr(head, "on_host", lambda seams, turns, places: turns.numpy())
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        solve()


@pytest.mark.parametrize(
    "bug", [lambda x: x * x.isfinite().all().item(), lambda x: x + ragged.to_device([0], x.device)]
)
def test_a_step_that_meets_the_host_inside_its_graph(monkeypatch, bug):
    monkeypatch.setattr(head, "spring_settings", lambda outputs: layout.spring_settings(bug(outputs)))
    solve("cpu")
    with pytest.raises(UserWarning, match="not permitted when a stream is capturing"):
        solve()
    with pytest.warns(UserWarning, match="without a CUDA graph"):
        solve()
    assert torch.rand(1, device="cuda") < 1


def test_a_graph_that_is_never_replayed(monkeypatch):
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda _: None)
    with pytest.raises(posdiff.InputError, match="not numbers"):
        solve()


def test_a_pool_that_outlives_its_graphs():
    solve()
    replay._recorders.by_device[torch.device("cuda:0")].latest = None
    gc.collect()
    with pytest.raises(UserWarning, match="use_count"):
        solve()


def test_a_kernel_launched_on_the_wrong_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_of", lambda _: threading.Lock())
    with pytest.raises(ValueError, match="cannot be accessed from Triton"):
        ops.attend(*torch.randn(3, 2, 1, 16, device="cuda:1"), ragged.Packing([2], "cuda:1"), "triton")


def test_a_host_tensor_given_to_nccl(cluster):
    assert cluster.sum([2]) == [2]
    with pytest.raises(RuntimeError, match="NCCL cannot take host tensors"):
        dist.all_reduce(torch.ones(1))


def test_cuda_in_a_loader_worker():
    with pytest.raises(RuntimeError, match="forked subprocess"):
        next(
            iter(
                DataLoader(
                    [1], num_workers=1, collate_fn=lambda _: torch.ones(1).cuda(), multiprocessing_context="fork"
                )
            )
        )


def test_an_optimiser_that_waits_for_each_tensor_is_counted():
    parameters, waits = [torch.ones(3, 2, device="cuda", requires_grad=True) for _ in range(6)], []
    sum(one.sum() for one in parameters).backward()
    for kind in (Adafactor, torch.optim.Adafactor):
        with GPU.counting() as tally:
            kind(parameters, lr=0.1).step()
        waits.append(tally.totals()["waits"])
    assert waits == [0, 12]
