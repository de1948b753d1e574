"""What does not pass through torch's dispatcher, or has no CPU form there."""

from functools import partial

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only
from triton.runtime.interpreter import InterpretedFunction

from pretend_cuda.operations import CPU, GPU, alias, tensors_in

_interpret, _sdpa = InterpretedFunction.run, F.scaled_dot_product_attention
# The interpreter pays for each block, whatever its size. tests/kernels checks the sizes that a GPU gets.
_WIDE_BLOCKS = {
    "posdiff_kernels.attention_kernels": {"BLOCK": 256},
    "posdiff_kernels.candidates": {"BLOCK": 256, "WIDTH": 128},
    "posdiff_kernels.sinkhorn": {"ROWS": 512},
    "posdiff_kernels.slot_head_kernels": {"BLOCK": 256, "WIDTH": 64},
}


def _triton_launch(kernel, *arguments, **options):
    options |= _WIDE_BLOCKS.get(kernel.fn.__module__, {})
    if {x.device for x in tensors_in(arguments)} != {torch.device("cuda", GPU.current)}:
        raise ValueError(f"Pointer argument of {kernel.__name__} cannot be accessed from Triton on cuda:{GPU.current}")
    with _disable_current_modes():
        on_host = tree_map_only(torch.Tensor, lambda x: alias(x, CPU), arguments)
        work = partial(_interpret_in_fp32, kernel, on_host, options)
        GPU.launch(tuple if kernel.__name__ in GPU.idle_kernels else work, name=f"Triton {kernel.__name__}")


def _interpret_in_fp32(kernel, arguments, options):
    """The interpreter's bf16 arithmetic is wrong, so only what the kernel reads and writes is bf16."""
    storages = {}

    def widened(x):
        if x.dtype != torch.bfloat16:
            return x
        whole = x.new_empty(0).set_(x.untyped_storage())
        wide = storages.setdefault(whole.data_ptr(), (whole, whole.float()))[1]
        return wide.as_strided(x.shape, x.stride(), x.storage_offset())

    _interpret(kernel, *tree_map_only(torch.Tensor, widened, arguments), **options)
    for whole, wide in storages.values():
        whole.copy_(wide)


class _Attention(torch.autograd.Function):
    """One launch each way, as torch's fused kernels are."""

    @staticmethod
    def forward(ctx, query, key, value, mask, options):
        with _disable_current_modes():
            ctx.inputs = [alias(x, CPU).requires_grad_() for x in (query, key, value)]
            on_host = None if mask is None else alias(mask, CPU)

            def attend():
                with torch.enable_grad():
                    ctx.out = _sdpa(*ctx.inputs, on_host, **options)
                return ctx.out.detach()

            return alias(GPU.launch(attend), query.device)

    @staticmethod
    def backward(ctx, upstream):
        with _disable_current_modes():
            found = GPU.launch(partial(torch.autograd.grad, ctx.out, ctx.inputs, alias(upstream, CPU)))
            return *(alias(x, upstream.device) for x in found), None, None


def _attention(query, key, value, attn_mask=None, **options):
    """torch would ask the card which kernel to use."""
    devices = {x.device for x in tensors_in((query, key, value, attn_mask))}
    if len(devices) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but attention got {devices}")
    if not query.is_cuda:
        return _sdpa(query, key, value, attn_mask, **options)
    if torch.is_autocast_enabled("cuda"):
        query, key, value = (x.to(torch.get_autocast_dtype("cuda")) for x in (query, key, value))
    return _Attention.apply(query, key, value, attn_mask, options)


def _lstm(self, x, state=None):
    """CUDA's LSTM cell has no CPU form, so the whole layer goes to the host."""
    if {one.device for one in (x, *(state or ()))} != {self.weight_ih_l0.device}:
        raise RuntimeError("Input and parameter tensors are not at the same device")
    start, weights = torch.zeros(self.num_layers, len(x), self.hidden_size), [one.cpu() for one in self._flat_weights]
    state = [one.cpu() for one in state or (start, start)]
    states = torch.lstm(x.cpu(), state, weights, True, self.num_layers, 0.0, True, False, True)[0]
    return states.to(x.device), None


def install():
    InterpretedFunction.run = _triton_launch
    F.scaled_dot_product_attention = _attention
    torch.nn.LSTM.forward = _lstm
    numpy, tolist = torch.Tensor.numpy, torch.Tensor.tolist
    torch.Tensor.numpy = lambda self, force=False: numpy(self.detach().cpu() if force else self)
    torch.Tensor.tolist = lambda self: tolist(self.cpu())
    torch.Tensor.pin_memory = lambda self, *_: self.clone()
    torch.Tensor.record_stream = lambda *_: None
    torch.Tensor.__repr__ = lambda self, **_: f"tensor({list(self.shape)}, {self.dtype}, {self.device})"
