"""Compiles the kernels for a GPU that need not be present, and reports what they would use.

python -m posdiff_kernels.offline 90 bfloat16 144
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from posdiff_kernels import attention, candidates, ddim, launch, norm, sinkhorn, slot_head
from posdiff_kernels.slot_head_kernels import Kernels

SHARED_MEMORY_LIMIT = {80: 163 * 1024, 90: 227 * 1024}
_POINTERS = {
    torch.float32: "*fp32",
    torch.float16: "*fp16",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
}


class Usage(NamedTuple):
    kernel: str
    registers: int
    spilled_bytes: int
    shared_bytes: int
    tensor_cores: bool


class Compiler(launch.Device):
    """Takes the device's place for the rest of the process, and compiles each kernel as it would be launched."""

    def __init__(self, capability: int) -> None:
        self.card, launch.target = capability, self
        self.usages: list[Usage] = []

    def capability(self, tensor: torch.Tensor) -> int:
        return self.card

    def run(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        options = {name: constants.pop(name) for name in ("num_warps", "num_stages", "maxnreg") if name in constants}
        signature, aligned = dict.fromkeys(kernel.arg_names, "constexpr"), {}
        for index, (name, value) in enumerate(zip(kernel.arg_names, arguments, strict=False)):
            pointer = isinstance(value, torch.Tensor)
            signature[name] = _POINTERS[value.dtype] if pointer else "i32" if isinstance(value, int) else "fp32"
            if pointer or (name.endswith(("_stride", "size")) and value % 16 == 0):
                aligned[(index,)] = [["tt.divisibility", 16]]
        source = ASTSource(kernel, signature, constants, aligned)
        compiled = triton.compile(source, target=GPUTarget("cuda", self.card, 32), options=options)
        resources = _resources(compiled.asm["cubin"])
        self.usages.append(
            Usage(
                kernel.__name__ + (f"[{constants['OF']}]" if "OF" in constants else ""),
                resources["REG"],
                resources["STACK"] + resources["LOCAL"],
                compiled.metadata.shared,
                bool(re.search(r"mma\.sync|wgmma\.mma_async", compiled.asm["ptx"])),
            )
        )


def _resources(cubin: bytes) -> dict[str, int]:
    tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        report = subprocess.run([tool, "-res-usage", file.name], capture_output=True, text=True, check=True).stdout
    return {name: int(value) for name, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", report)}


def compile_attention(
    capability: int, dtype: torch.dtype, head_size: int, value_size: int, skip: bool = True, gelu: bool = True
) -> list[Usage]:
    q, v = (torch.empty(1, 8, size, dtype=dtype) for size in (head_size, value_size))
    tiles, set_of = torch.empty(1, 4, dtype=torch.int32), torch.empty(1, dtype=torch.int64)
    compiler, added = Compiler(capability), v if skip else None
    attention.attention(q, q, v, tiles, set_of, added, gelu)
    attention.attention(q.requires_grad_(), q, v, tiles, set_of, added, gelu).sum().backward()
    return compiler.usages


def compile_ddim(capability: int) -> list[Usage]:
    compiler, index = Compiler(capability), torch.zeros(1, dtype=torch.int64)
    for dims, predicts_noise, noisy in ((1, True, True), (2, False, False)):
        x = torch.empty(1, dims)
        ddim.ddim_step(x, x, x[0], index, index, index, predicts_noise, 1.0, x if noisy else None)
    return compiler.usages


def compile_seams(capability: int, keep: int, backward: bool = True) -> list[Usage]:
    """Candidates, then Sinkhorn from a cold start and from a warm one, and the backward pass of each."""
    compiler, tiles, bounds = Compiler(capability), torch.empty(1, 5, dtype=torch.int32), torch.tensor([0, 1])
    code = torch.empty(4, 32, requires_grad=True)
    mates, logits, _ = candidates.candidates(code, code, code[:, 0], code[:, 0], tiles, keep, 4)
    cold = sinkhorn.sinkhorn(logits, mates, torch.empty(1), bounds, 1, 3, None)
    warm = sinkhorn.sinkhorn(logits, mates, torch.empty(1), bounds, 1, 3, cold[2])
    if backward:
        warm[0].sum().backward()
    return compiler.usages


def compile_slot_head(capability: int, bias: bool, looks: bool, values: bool) -> list[Usage]:
    """One round of it, forward and backward."""
    compiler, x, labels = Compiler(capability), torch.empty(1, 64, requires_grad=True), torch.zeros(2, 1).long()
    problem = slot_head.Problem(x, x, x[:, :1] if bias else None, labels.T, labels, labels if looks else None, 1)
    slot_head.slot_head(Kernels(), problem, 1, x if values else None)[0].sum().backward()
    return compiler.usages


def compile_norm(capability: int, dtype: torch.dtype, size: int) -> list[Usage]:
    compiler, x = Compiler(capability), torch.empty(1, size, requires_grad=True)
    norm.add_and_norm(*norm.add_and_norm(x, None, dtype), dtype)[1].sum().backward()
    return compiler.usages


if __name__ == "__main__":
    card, dtype_name, *sizes = sys.argv[1:]
    for usage in compile_attention(int(card), getattr(torch, dtype_name), int(sizes[0]), int(sizes[-1])):
        print(json.dumps(usage._asdict()))
