"""Runs each operation on the CPU, refuses what CUDA refuses, and counts launches and waits."""

import os
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten, CPU = torch.ops.aten, torch.device("cpu")
COPIES = {aten.copy_, aten._to_copy, aten._foreach_copy_}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.convolution, aten.convolution_backward}
NO_KERNEL = {
    aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided, aten._unsafe_view,
    aten._local_scalar_dense,
}  # fmt: skip
WAITS = {
    aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2, aten.bincount,
    aten._linalg_check_errors,
    aten.cholesky_solve,  # in torch 2.11 a batch goes through MAGMA
}  # fmt: skip


class Tally(NamedTuple):
    """Launches and waits by source line, and the GPUs that were used."""

    launches: Counter
    waits: Counter
    devices: set

    def totals(self):
        return {"launches": self.launches.total(), "waits": self.waits.total()}


def alias(tensor, device):
    """The same bytes, as a tensor on another device."""
    own = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(own.data_ptr(), device, own.nbytes())
    storage.owner = own
    layout = {"size": tensor.shape, "stride": tensor.stride(), "storage_offset": tensor.storage_offset()}
    if device.type == "cuda":
        return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout | {"dtype": tensor.dtype}, storage)
    return torch.empty(0, dtype=tensor.dtype).set_(storage, layout["storage_offset"], layout["size"], layout["stride"])


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _where():
    if node := torch._C._current_autograd_node():
        return f"backward {node.name()}"
    frame = sys._getframe(2)
    while frame and not any(f"/{name}/" in frame.f_code.co_filename for name in ("posdiff", "deepspeed", "optim")):
        frame = frame.f_back
    return f"{'/'.join(frame.f_code.co_filename.split('/')[-2:])}:{frame.f_lineno}" if frame else "?"


def _kernels(op, args):
    """One, but a foreach operation on unlike tensors falls back to one for each."""
    if op.overloadpacket in NO_KERNEL:
        return 0
    if not op.__name__.startswith("_foreach_"):
        return 1
    lists = [arg for arg in args if isinstance(arg, list) and tensors_in(arg)]
    alike = all(len({(x.shape, x.is_contiguous()) for x in across}) == 1 for across in zip(*lists, strict=True))
    return 1 if alike and len({(x.dtype, x.device) for x in lists[0]}) == 1 else len(lists[0])


def _as_cuda_computes(op, *args, **kwargs):
    packet = op.overloadpacket
    if packet in (aten._softmax, aten._log_softmax) and args[2]:  # half_to_float is CUDA's alone
        return op(args[0].float(), args[1], False)
    if packet in (aten._softmax_backward_data, aten._log_softmax_backward_data):
        return op(*args[:3], args[0].dtype).to(args[3])
    if packet in PRODUCTS and "out" not in kwargs and {x.dtype for x in tensors_in(args)} == {torch.bfloat16}:
        # Tensor cores add up in fp32, and many processors take minutes over bf16.
        wide = op(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs)
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, wide)
    return op(*args, **kwargs)


class Gpu(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.current = 0  # the index that a bare "cuda" means
        self.recording = None  # the steps of the graph that is being captured
        self.is_spoiled = False  # by a capture that failed. In torch 2.11 only one that succeeds mends the generator.
        self.host_groups = set()
        self.tally = None
        self.idle_kernels = ()
        self.process = os.getpid()

    @contextmanager
    def counting(self, idle_kernels=()):
        """Triton kernels named in `idle_kernels` are counted but not interpreted, and leave their outputs zero."""
        self.tally, self.idle_kernels = Tally(Counter(), Counter(), set()), idle_kernels
        try:
            yield self.tally
        finally:
            self.tally, self.idle_kernels = None, ()

    def wait(self, why):
        """The host waits for the device."""
        if self.recording is not None:
            self.is_spoiled = True
            raise RuntimeError(f"{why} is not permitted when a stream is capturing")
        if self.tally is not None:
            self.tally.waits[f"{_where()} {why}"] += 1

    def launch(self, work, kernels=1, name=None):
        """Runs `work`, which reads and writes host aliases, and lets a graph that is being captured record it."""
        if self.tally is not None and kernels:
            self.tally.launches[name or _where()] += kernels
        result = work()
        if self.recording is not None and kernels:
            self.recording.append((work, result))
        return result

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        on_gpu, asked = [x for x in tensors_in((args, kwargs)) if x.is_cuda], kwargs.get("device")
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if op.namespace == "c10d":
            self._check_collective(op, args)
        if on_gpu and op.is_view and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            with self:  # below autograd, `contiguous` and its like arrive whole, and may copy
                return op.decompose(*args, **kwargs)
        if (not on_gpu and not (asked and asked.type == "cuda")) or op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        if os.getpid() != self.process:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        if op.namespace == "posdiff":  # so that each Triton kernel within it counts
            with self:
                return op.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA), *args, **kwargs)

        device = asked or (args[0] if op.overloadpacket is aten.copy_ else on_gpu[0]).device
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", self.current)
        if self.tally is not None and device.type == "cuda":
            self.tally.devices.add(device)
        if op.overloadpacket in COPIES:
            self._check_copy(op, args, kwargs, device)
        elif op.namespace != "c10d":
            self._check_operands(op, args, kwargs, device)
        return self._run_on_host(op, args, kwargs, device)

    def _check_collective(self, op, args):
        if op.overloadpacket is not torch.ops.c10d.barrier and any(x.is_cpu for x in tensors_in(args)):
            group = dist.ProcessGroup.unbox(next(x for x in args if isinstance(x, torch.ScriptObject)))
            if group.group_name not in self.host_groups:
                raise RuntimeError(f"NCCL cannot take host tensors, and {op} got one")

    def _check_copy(self, op, args, kwargs, device):
        if op.overloadpacket is not aten._foreach_copy_:
            source = args[1] if op.overloadpacket is aten.copy_ else args[0]
            blocking = not (kwargs.get("non_blocking") or args[2:3] == (True,))
            if source.device.type != device.type and (blocking or self.recording is not None):
                self.wait(f"copy to {device.type}")

    def _check_operands(self, op, args, kwargs, device):
        packet = op.overloadpacket
        indices = tensors_in(args[1]) if packet in INDEXING else []
        operands = [x for x in tensors_in((args, kwargs)) if not any(x is index for index in indices)]
        writes_to_host = op._schema.is_mutable and isinstance(args[0], torch.Tensor) and args[0].is_cpu
        devices = {x.device for x in operands if x.is_cuda or x.dim() or writes_to_host}
        if len(devices) > 1 or (packet in INDEXING and args[0].is_cpu):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {op} got {devices | {device}}")
        if any(isinstance(x, torch.Generator) for x in tree_leaves((args, kwargs))):
            raise RuntimeError(f"Expected a 'cuda' device type for the generator of {op}")
        if self.is_spoiled and torch.Tag.nondeterministic_seeded in op.tags:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly")
        unknown_length = op is aten.repeat_interleave.Tensor and kwargs.get("output_size") is None
        if packet in WAITS or unknown_length or any(index.is_cpu or index.dtype == torch.bool for index in indices):
            self.wait(packet.__name__)

    def _run_on_host(self, op, args, kwargs, device):
        originals = {}

        def to_host(x):
            if isinstance(x, torch.Tensor):
                host = alias(x, CPU) if x.is_cuda else x
                originals[id(host)] = x, host
                return host
            return CPU if isinstance(x, torch.device) else x

        def to_device(x):
            return originals[id(x)][0] if id(x) in originals else alias(x, device) if device.type == "cuda" else x

        host_args, host_kwargs = tree_map(to_host, (args, kwargs))
        if op.overloadpacket is aten._to_copy:
            host_kwargs["non_blocking"] = False
        result = self.launch(partial(_as_cuda_computes, op, *host_args, **host_kwargs), _kernels(op, args))
        if self.idle_kernels and "empty" in op.__name__ and op.overloadpacket in NO_KERNEL:
            result.untyped_storage().fill_(0)
        if op.namespace == "c10d":
            for work in (x for x in tree_leaves(result) if isinstance(x, torch.ScriptObject)):
                dist.Work.unbox(work).wait()
        return tree_map_only(torch.Tensor, to_device, result)


GPU = Gpu()
