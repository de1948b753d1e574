"""The interpreter accepts code that the compiler rejects, so every kernel is also compiled for real cards."""

import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("triton")

# dtype, head size, value size, and whether skip and GELU are fused: what the shipped configs launch.
FORMS = [
    ("float32", 32, 32, True),  # paper.yaml: inner layers
    ("float32", 144, 32, False),  # its last layer for puzzles, sentences and stories
    ("float32", 136, 32, False),
    ("float32", 456, 32, False),
    ("float32", 128, 128, False),  # its layer on BART-large
    ("float32", 32, 32, False),  # the seam and precedence denoisers
    ("bfloat16", 32, 32, False),
    ("bfloat16", 64, 64, False),  # slot diffusion from `small` up, and tuned language-model layers
    ("float32", 64, 64, False),  # and in fp32
    ("bfloat16", 144, 144, True),  # the benchmarks' whole last layer
]
SCRIPT = """
import json, sys, torch
from posdiff_kernels.offline import *
card = int(sys.argv[1])
rows = [("ddim", usage._asdict()) for usage in compile_ddim(card)]
rows += [(f"{keep} mates", usage._asdict()) for keep in (16, 48) for usage in compile_seams(card, keep)]
rows += [(f"{keep} mates", usage._asdict()) for keep in (96, 192) for usage in compile_seams(card, keep, False)]
for form in (True, False, False), (True, True, False), (False, False, True):  # bias, looks and values
    rows += [(f"slot head {form}", usage._asdict()) for usage in compile_slot_head(card, *form)]
for dtype, width in (torch.bfloat16, 768), (torch.float32, 2048):
    rows += [(f"norm {dtype} {width}", usage._asdict()) for usage in compile_norm(card, dtype, width)]
for dtype, head, value, fused in json.loads(sys.argv[2]):
    usages = compile_attention(card, getattr(torch, dtype), head, value, fused, fused)
    rows += [(f"{dtype} {head} {value}", usage._asdict()) for usage in usages]
print(json.dumps([SHARED_MEMORY_LIMIT[card], rows]))
"""


@pytest.mark.parametrize("card", ["sm_80", "sm_90"])
def test_kernels_compile_use_tensor_cores_and_do_not_spill(card):
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-c", SCRIPT, card.removeprefix("sm_"), json.dumps(FORMS)]
    limit, rows = json.loads(subprocess.check_output(command, env=env))
    assert len({usage["kernel"] for _, usage in rows}) == 17
    faults = []
    for form, usage in rows:
        multiplies = usage["kernel"].startswith(("forward", "backward", "candidates", "dual", "mix", "gradient"))
        if usage["spilled_bytes"] or usage["shared_bytes"] > limit or usage["tensor_cores"] != multiplies:
            faults.append(f"{form} {usage}")
    assert not faults, "\n".join(faults)
