"""Runs on a GPU if there is one, and otherwise in Triton's interpreter."""

import pytest
import torch
import torch.nn.functional as F

from posdiff.nn import ops
from posdiff.nn.hardware import default_device
from posdiff.nn.ops.pyg import transformer_conv
from posdiff.nn.ragged import Packing
from posdiff_kernels import launch
from posdiff_kernels.tiling import TILE_ROWS, Chunks, tile_table

pytest.importorskip("triton")
DEVICE = default_device()
SIZES = (5, 1, 70, 5, 3, 33)
TOLERANCE = {torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
DTYPES = [torch.float32, torch.float16, *([torch.bfloat16] if DEVICE.type == "cuda" else [])]


def with_gradients(out, inputs):
    upstream = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
    return [tensor.float() for tensor in (out, *torch.autograd.grad(out, inputs, upstream))]


def plain_attention(q, k, v, packing):
    scores = torch.einsum("ihd,jhd->hij", q, k) / q.shape[2] ** 0.5
    return torch.einsum(
        "hij,jhd->ihd", scores.masked_fill(packing.set_of[:, None] != packing.set_of, -torch.inf).softmax(2), v
    )


@pytest.mark.parametrize("head_size", [32, 136, 144, 456])
def test_three_backends_agree_with_the_same_weights(head_size):
    pytest.importorskip("torch_geometric")
    packing, heads = Packing(SIZES if head_size < 400 else (5, 18), DEVICE), 2 if head_size == 32 else 1
    layer = torch.nn.Linear(12, 4 * heads * head_size).to(DEVICE)
    x = (3 * torch.randn(packing.total, 12)).to(DEVICE).requires_grad_()
    inputs = (x, layer.weight, layer.bias)
    expected = with_gradients(F.gelu(transformer_conv(*inputs, heads, packing)), inputs)
    for backend in ("torch", "triton"):
        q, k, v, skip = layer(x).view(len(x), 4, heads, head_size).unbind(1)
        got = with_gradients(ops.attend(q, k, v, packing, backend, skip, gelu=True).flatten(1), inputs)
        torch.testing.assert_close(got, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("backend", ["torch", "triton"])
@pytest.mark.parametrize(("head_size", "value_size"), [(144, 32), (7, 136), (64, 64), (200, 264)])
def test_unfused_form_matches_the_definition(dtype, backend, head_size, value_size):
    packing = Packing((66, 2, 2, 9), DEVICE)
    sizes = (head_size, head_size, value_size)
    inputs = [torch.randn(packing.total, 1, size).to(DEVICE, dtype).requires_grad_() for size in sizes]
    expected = with_gradients(plain_attention(*(x.float() for x in inputs), packing), inputs)
    got = with_gradients(ops.attend(*inputs, packing, backend), inputs)
    torch.testing.assert_close(got, expected, atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype])


def test_huge_scores_and_odd_strides_without_gradients():
    packing = Packing((40, 20), DEVICE)
    q, k, v = (30 * torch.randn(3, 16, 2, packing.total, device=DEVICE)).permute(0, 3, 2, 1)
    torch.testing.assert_close(
        ops.attend(q, k, v, packing, "triton"), plain_attention(q, k, v, packing), atol=0.05, rtol=1e-3
    )


@pytest.mark.parametrize(("setting", "expected"), [("tf32", "tf32"), ("ieee", "tf32x3"), ("none", "tf32x3")])
def test_fp32_precision_is_obeyed(request, monkeypatch, setting, expected):
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = setting
    packing, launches = Packing((5, 3), DEVICE), []
    q, k, v = torch.randn(3, 8, 1, 16, device=DEVICE)
    got = ops.attend(q, k, v, packing, "triton")
    torch.testing.assert_close(got, plain_attention(q, k, v, packing), atol=0.01, rtol=0)
    monkeypatch.setattr(launch.target, "run", lambda *_, **given: launches.append(given))
    ops.attend(q, k, v, packing, "triton")
    assert [given["PRECISION"] for given in launches] == [expected]


@pytest.mark.parametrize(("dtype", "head_size"), [(torch.float32, 456), (torch.float16, 144)])
def test_one_program_of_four_warps_serves_a_tile_and_head_and_one_kernel_both_dk_and_dv(monkeypatch, dtype, head_size):
    q, launches = torch.zeros(73, 2, head_size, dtype=dtype, device=DEVICE, requires_grad=True), []

    def note(kernel, grid, *_, **given):
        launches.append((given.get("OF"), grid, given.get("num_warps", 4)))

    monkeypatch.setattr(launch.target, "run", note)
    ops.attend(q, q, q, Packing((70, 3), DEVICE), "triton").sum().backward()
    assert launches == [(name, (3, 2), 4) for name in (None, None, "q", "kv")]


def test_twin_makes_one_call_per_distinct_size(monkeypatch):
    calls, fused = [], F.scaled_dot_product_attention
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *parts: calls.append(1) or fused(*parts))
    packing = Packing([5, 7] * 50)
    ops.attend(*torch.randn(3, packing.total, 2, 8), packing, "torch")
    assert len(calls) == 2


def test_mismatched_shapes_are_refused():
    q = torch.randn(4, 2, 16, device=DEVICE)
    with pytest.raises(ValueError, match="matching"):
        ops.attend(q, q[:3], q, Packing([4], DEVICE), "triton")
    with pytest.raises(ValueError, match="a row for each"):
        ops.attend(q, q, q, Packing([5], DEVICE), "triton")


def test_tiles_cover_each_row_once_and_pack_small_sets():
    assert len(tile_table([5] * 120)) == 10
    sizes = [3, 144, 5, 64, 1, 60, 900, 2]
    tiles = tile_table(sizes)
    assert [row for start, end, _, _ in tiles for row in range(start, end)] == list(range(sum(sizes)))
    assert (tiles[:, 1] - tiles[:, 0]).max() <= TILE_ROWS


def test_heads_are_not_padded_to_a_power_of_two():
    assert Chunks.of(144) == Chunks.of(136) == (128, 1, 16)
    assert Chunks.of(32) == (32, 1, 0)
