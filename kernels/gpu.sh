#!/bin/bash
# The GPU correctness tests (bf16 too), then the microbenchmarks. Needs only torch, Triton, NumPy and pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=.:kernels
"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("this needs a CUDA GPU")'
"$python" -m pytest -q tests/kernels --ignore tests/kernels/test_compile.py
"$python" -m benchmarks --seconds 0.2 --out "${1:-build/bench-gpu.json}"
