"""Faster forms of the layers that take most of an EfficientNet's training step on the CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import BatchNormAct2d
from timm.models.efficientnet import SqueezeExcite
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from posdiff.nn.ops import native
from posdiff_kernels import _C


def _channels_last(x: Tensor) -> Any:
    return x.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _empty_like(x: Tensor) -> Tensor:
    return torch.empty_like(x, memory_format=torch.channels_last)


def _runs_natively(*operands: Tensor) -> bool:
    return not torch.is_autocast_enabled("cpu") and native.can_take(*operands)


class _Convolve(torch.autograd.Function):
    """On maps as small as a piece's, oneDNN's backward pass is many times slower."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = stride, padding
        return F.conv2d(x, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x, weight = ctx.saved_tensors
        for_x, (stride, padding) = _empty_like(x), ctx.geometry
        inputs, weights, incoming, out = map(_channels_last, (x, weight.transpose(0, 1), upstream, for_x))
        parts = _C.depthwise_backward(inputs, weights[0], incoming, out, stride, padding, torch.get_num_threads())
        return for_x, torch.from_numpy(parts).sum(0).permute(2, 0, 1)[:, None], None, None


class _NormaliseAndActivate(torch.autograd.Function):
    """Keeps only its input for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, inverse_spread: Tensor) -> Tensor:
        out, per_channel = _empty_like(x), torch.stack([mean, inverse_spread, gain, bias])
        ctx.save_for_backward(x, per_channel)
        _C.norm_silu(_channels_last(x), per_channel.numpy(), _channels_last(out), torch.get_num_threads())
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        x, per_channel = ctx.saved_tensors
        for_x = _empty_like(x)
        inputs, incoming, out = map(_channels_last, (x, upstream, for_x))
        both = _C.norm_silu_backward(inputs, per_channel.numpy(), incoming, out, torch.get_num_threads())
        for_gain, for_bias = map(torch.tensor, both)
        return for_x, for_gain, for_bias, None, None


class _DepthwiseConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not _runs_natively(x, self.weight):
            return super().forward(x)
        return _Convolve.apply(x, self.weight, self.stride[0], self.padding[0])


class _NormSilu(BatchNormAct2d):
    momentum: float
    num_batches_tracked: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and x[:, 0].numel() > 1 and _runs_natively(x, self.weight)):
            return super().forward(x)
        self.num_batches_tracked.add_(1)
        mean, variance = torch.batch_norm_update_stats(x.detach(), self.running_mean, self.running_var, self.momentum)
        return _NormaliseAndActivate.apply(x, self.weight, self.bias, mean, (variance + self.eps).rsqrt())


class _SqueezeExcite(nn.Module):
    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.conv_reduce, self.act1 = plain.conv_reduce, plain.act1
        self.conv_expand, self.gate = plain.conv_expand, plain.gate

    def forward(self, x: Tensor) -> Tensor:
        # The gradient of a sum is a view, while that of a mean is written out in full.
        area, axes = x.shape[2] * x.shape[3], (2, 3)
        pooled = x.sum(axes, keepdim=True) / area if _runs_natively(x) else x.mean(axes, keepdim=True)
        return x * self.gate(self.conv_expand(self.act1(self.conv_reduce(pooled))))


def _is_plain_depthwise(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and layer.groups == layer.in_channels == layer.out_channels
        and layer.bias is None
        and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
        and all(len(set(pair)) == 1 for pair in (layer.kernel_size, layer.stride, layer.padding))
    )


def _is_plain_norm_silu(layer: Any) -> bool:
    return (
        type(layer) is BatchNormAct2d
        and (type(layer.drop), type(layer.act)) == (nn.Identity, nn.SiLU)
        and all(part is not None for part in (layer.weight, layer.bias, layer.running_mean, layer.momentum))
        and layer.num_features % _C.CHANNEL_MULTIPLE == 0
    )


def with_native_layers(layer: Any) -> nn.Module:
    """The layer or its replacement. Changes no weight or name, and nothing on a GPU or in bf16."""
    twin: nn.Module
    if _is_plain_depthwise(layer):
        width, shape = layer.groups, (layer.kernel_size, layer.stride, layer.padding)
        twin = _DepthwiseConv(width, width, *shape, groups=width, bias=False, device="meta")
    elif _is_plain_norm_silu(layer):
        twin = _NormSilu(layer.num_features, layer.eps, layer.momentum, act_layer=nn.SiLU)
    else:
        for name, child in layer.named_children():
            setattr(layer, name, with_native_layers(child))
        return _SqueezeExcite(layer) if type(layer) is SqueezeExcite else layer
    twin.load_state_dict(layer.state_dict(), assign=True)
    return twin.train(layer.training)
