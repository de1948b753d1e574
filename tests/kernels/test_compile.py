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
    ("bfloat16", 64, 64, False),  # tuned language-model layers
    ("bfloat16", 144, 144, True),  # the benchmarks' whole last layer
]
SCRIPT = """
import json, sys, torch
from posdiff_kernels.offline import *
card = int(sys.argv[1])
rows = [("ddim", usage._asdict()) for usage in compile_ddim(card)]
rows += [(f"{keep} mates", usage._asdict()) for keep in (16, 48) for usage in compile_seams(card, keep)]
for dtype, head, value, fused in json.loads(sys.argv[2]):
    usages = compile_attention(card, getattr(torch, dtype), head, value, fused, fused)
    rows += [(f"{dtype} {head} {value}", usage._asdict()) for usage in usages]
print(json.dumps([SHARED_MEMORY_LIMIT[card], rows]))
"""


def test_kernels_compile_use_tensor_cores_and_do_not_spill():
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    compilers = {
        card: subprocess.Popen([sys.executable, "-c", SCRIPT, card, json.dumps(FORMS)], env=env, stdout=subprocess.PIPE)
        for card in ("80", "90")
    }
    faults = []
    for card, compiler in compilers.items():
        limit, rows = json.loads(compiler.communicate()[0])
        assert len(rows) == 2 + 2 * 6 + 5 * len(FORMS)
        for form, usage in rows:
            multiplies = usage["kernel"].startswith(("forward", "backward", "candidates"))
            if usage["spilled_bytes"] or usage["shared_bytes"] > limit or usage["tensor_cores"] != multiplies:
                faults.append(f"sm_{card} {form} {usage}")
    assert not faults, "\n".join(faults)
