"""What torch.cuda and NCCL would ask of a driver: devices, streams, events, graphs and process groups."""

import ctypes
import importlib
import time
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import ClassVar

import torch
import torch.distributed as dist
from torch.utils._python_dispatch import _disable_current_modes

from pretend_cuda.operations import GPU, tensors_in

DEVICES = 2
CARD = SimpleNamespace(name="pretend CUDA device", major=9, minor=0, total_memory=80 << 30, multi_processor_count=132)


class Stream:
    """All work is done when it is launched, so there is never anything to wait for."""

    def __init__(self, *_, **__): ...

    def synchronize(self):
        GPU.wait("synchronize")

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *_, **__: True


class Event(Stream):
    def record(self, *_):
        self.at = time.perf_counter()

    def elapsed_time(self, end):
        return 1e3 * (end.at - self.at)


class Graph:
    """Replays the recorded operations on the recorded memory, as a CUDA graph does."""

    pools: ClassVar = {}  # the live graphs of each memory pool

    def capture_begin(self, pool=None, **_):
        if pool in self.pools and not self.pools[pool]:
            raise RuntimeError("use_count > 0 INTERNAL ASSERT FAILED: every graph of this pool has been destroyed")
        self.pools.setdefault(pool or torch.cuda.graph_pool_handle(), weakref.WeakSet()).add(self)
        GPU.recording = self.steps = []
        GPU.is_spoiled = False

    def capture_end(self):
        """A real capture computes nothing, so no result may be read before a replay."""
        GPU.recording = None
        if GPU.is_spoiled:
            raise RuntimeError("operation failed due to a previous error during capture")
        with _disable_current_modes():
            for work, result in self.steps:
                inputs = tensors_in(getattr(work, "args", ()))
                for tensor in tensors_in(result):
                    if tensor.is_floating_point() and not any(tensor is given for given in inputs):
                        tensor.fill_(torch.nan)

    def replay(self):
        GPU.launch(self._replay, name="graph replay")

    def _replay(self):
        with _disable_current_modes():
            for work, result in self.steps:
                for old, new in zip(tensors_in(result), tensors_in(work()), strict=True):
                    old.copy_(new)


def _set_device(device):
    GPU.current = device if isinstance(device, int) else torch.device(device).index
    torch._C._accelerator_setDeviceIndex(GPU.current)  # for `.cuda()`


@contextmanager
def _device_of(tensor):
    before = GPU.current
    _set_device(tensor.device if tensor.is_cuda else before)
    try:
        yield
    finally:
        _set_device(before)


def _let_autograd_run():
    """The engine asks CUDAHooks::hasPrimaryContext, which raises without a driver; isBuilt, two slots up, is true."""
    hooks = ctypes.CDLL(f"{torch.__path__[0]}/lib/libtorch_cpu.so")._ZN2at6detail12getCUDAHooksEv
    hooks.restype = ctypes.c_void_p
    pointer = ctypes.c_void_p.from_address(hooks())
    table = (ctypes.c_void_p * 128).from_buffer_copy(ctypes.string_at(pointer.value - 16, 1024))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(table))  # C++ reads it after Python has gone
    table[2 + 4] = table[2 + 2]
    pointer.value = ctypes.addressof(table) + 16


def _let_gloo_play_nccl():
    """Only groups that asked for gloo may be given host tensors."""
    join, new_group = dist.init_process_group, dist.new_group

    def group(*arguments, **options):
        made = new_group(*arguments, **options)
        if options.get("backend") == "gloo":
            GPU.host_groups.add(made.group_name)
        return made

    dist.init_process_group = lambda backend, **options: join("gloo", **options)
    dist.new_group = group
    dist.get_backend = lambda group=None: "gloo" if group and group.group_name in GPU.host_groups else "nccl"


def install():
    importlib.import_module("torch._dynamo")  # it indexes torch.cuda's functions, so before they are replaced
    torch._C._ensureCUDADeviceGuardSet()
    _let_autograd_run()
    _let_gloo_play_nccl()
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor(..., device=) goes round the mode
    torch.autograd.set_multithreading_enabled(False)
    torch.backends.cudnn.enabled = False
    idle = ("_lazy_init", "empty_cache", "manual_seed_all", "reset_peak_memory_stats")
    gauges = ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved")
    stubs = {
        **dict.fromkeys(idle, lambda *_: None),
        **dict.fromkeys(gauges, lambda *_: 0),
        "stream": lambda _: nullcontext(),
        "current_stream": Stream,
        "default_stream": Stream,
        "get_rng_state": lambda *_: torch.get_rng_state(),  # the device draws from the host's generator
        "set_rng_state": lambda state, *_: torch.set_rng_state(state),
        "is_available": lambda: True,
        "device_count": lambda: DEVICES,
        "current_device": lambda: GPU.current,
        "set_device": _set_device,
        "device_of": _device_of,
        "get_device_properties": lambda *_: CARD,
        "synchronize": lambda *_: GPU.wait("synchronize"),
        "is_current_stream_capturing": lambda: GPU.recording is not None,
    }
    for name, stub in stubs.items():  # each a function of its own, which dynamo insists on
        setattr(torch.cuda, name, lambda *arguments, _stub=stub, **_: _stub(*arguments))
    torch.cuda.Stream, torch.cuda.Event, torch.cuda.CUDAGraph = Stream, Event, Graph
