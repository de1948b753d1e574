import copy

import numpy as np
import pytest
import torch
from timm.layers import BatchNormAct2d
from timm.models.efficientnet import SqueezeExcite
from torch import nn

from posdiff.nn.backbones import TimmConfig
from posdiff.nn.batch import SetBatch
from posdiff.nn.ops.native_layers import with_native_layers
from posdiff_kernels import _C
from support import puzzle

LAYOUTS = pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])


@pytest.fixture(params=[4, _C.WIDEST_LANES])
def calls(monkeypatch, request):
    seen = []
    for name in ("depthwise_backward", "norm_silu", "norm_silu_backward"):

        def watched(*arguments, name=name, kernel=getattr(_C, name)):  # noqa: B008
            seen.append(name)
            return kernel(*arguments, lanes=request.param)

        monkeypatch.setattr(_C, name, watched)
    return seen


def results(layer, x):
    """The output, every gradient, and the running statistics."""
    x = x.clone().requires_grad_()
    out = layer(x)
    upstream = torch.arange(out.numel()).sin().view(out.shape).to(out)
    found = [out, *torch.autograd.grad(out, [x, *layer.parameters()], upstream), *layer.buffers()]
    return [one.detach().float() for one in found]


def assert_equals_torch_in_double_precision(layer, x):
    expected = results(copy.deepcopy(layer).double(), x.double())
    torch.testing.assert_close(results(with_native_layers(layer), x), expected, atol=5e-4, rtol=2e-4)


@LAYOUTS
@pytest.mark.parametrize("shape", [(70, 19, 2, 2), (3, 8, 7, 4), (33, 5, 1, 1)])
@pytest.mark.parametrize(("taps", "stride", "padding"), [(3, 1, 1), (5, 1, 2), (5, 2, 2), (1, 3, 0), (2, 1, 3)])
def test_depthwise_convolution(calls, layout, shape, taps, stride, padding):
    layer = nn.Conv2d(shape[1], shape[1], taps, stride, padding, groups=shape[1], bias=False)
    assert_equals_torch_in_double_precision(layer, torch.randn(shape).contiguous(memory_format=layout))
    assert calls == ["depthwise_backward"]


@LAYOUTS
@pytest.mark.parametrize("shape", [(70, 24, 3, 3), (3, 8, 7, 4), (9, 16, 1, 1)])
@pytest.mark.parametrize("bias", [0, -200, 200])
def test_normalisation_with_silu(calls, layout, shape, bias):
    layer = BatchNormAct2d(shape[1], act_layer=nn.SiLU)
    nn.init.normal_(layer.weight)
    nn.init.normal_(layer.bias, bias)
    assert_equals_torch_in_double_precision(layer, (3 + 2 * torch.randn(shape)).contiguous(memory_format=layout))
    assert calls == ["norm_silu", "norm_silu_backward"]


def test_squeeze_and_excitation():
    layer = SqueezeExcite(16)
    assert_equals_torch_in_double_precision(layer, torch.randn(5, 16, 3, 4))
    assert type(with_native_layers(layer)) is not SqueezeExcite


def test_nan_reaches_the_output(calls):
    layer, x = BatchNormAct2d(8, act_layer=nn.SiLU), torch.randn(2, 8, 2, 2)
    layer = with_native_layers(layer)
    x[0, 3, 0, 0] = torch.nan
    assert layer(x).isnan().all((0, 2, 3)).tolist() == [channel == 3 for channel in range(8)]


def convolution(**unlike):
    return nn.Conv2d(8, **{"out_channels": 8, "kernel_size": 3, "padding": 1, "groups": 8, "bias": False} | unlike)


@pytest.mark.parametrize(
    "layer",
    [convolution(bias=True), convolution(dilation=2), convolution(groups=2), convolution(stride=(1, 2)),
     convolution(padding="same"), convolution(kernel_size=(3, 1)), convolution(padding_mode="reflect"),
     convolution(out_channels=16), BatchNormAct2d(8), BatchNormAct2d(8, act_layer=nn.SiLU).eval(),
     BatchNormAct2d(8, act_layer=nn.SiLU, momentum=None), BatchNormAct2d(8, act_layer=nn.SiLU, affine=False)],
)  # fmt: skip
def test_other_layers_are_left_to_torch(calls, layer):
    assert_equals_torch_in_double_precision(copy.deepcopy(layer), torch.randn(2, 8, 6, 6))
    assert not calls


@pytest.mark.parametrize(("backend", "bf16", "used"), [("auto", False, 3), ("auto", True, 0), ("torch", False, 0)])
def test_the_piece_encoder_uses_them_in_fp32_under_auto(calls, backend, bf16, used):
    encoder = TimmConfig(pretrained=False).build(backend)
    with torch.autocast("cpu", enabled=bf16):
        maps = encoder._maps(torch.randn(2, 3, 32, 32))
    maps.float().square().sum().backward()
    assert len(set(calls)) == used


def call(kernel, threads=1, shortened=None):
    shapes = [(100, 4, 4, 8), (3, 3, 8) if kernel == "depthwise_backward" else (4, 8), (100, 4, 4, 8), (100, 4, 4, 8)]
    arrays = [np.random.default_rng(seed).normal(size=shape).astype("f") for seed, shape in enumerate(shapes)]
    if shortened:
        arrays[shortened[0]] = np.delete(arrays[shortened[0]], 0, shortened[1]).copy()
    return getattr(_C, kernel)(*arrays, *([1, 1] if kernel == "depthwise_backward" else []), threads), arrays[3]


@pytest.mark.parametrize("kernel", ["depthwise_backward", "norm_silu_backward"])
def test_the_threads_do_not_change_the_result_and_wrong_shapes_are_refused(kernel):
    np.testing.assert_equal(call(kernel, 1), call(kernel, 3))
    for shortened in np.ndindex(4, 2):
        with pytest.raises(ValueError, match="shape"):
            call(kernel, shortened=shortened)


def test_a_depthwise_backbone_stays_in_fp32_when_a_cpu_trains_in_bf16(calls):
    with torch.autocast("cpu"):
        vectors = TimmConfig(pretrained=False).build("auto")(SetBatch([puzzle(2).given])).vectors
    vectors.square().sum().backward()
    assert (vectors.dtype, len(set(calls))) == (torch.float32, 3)
