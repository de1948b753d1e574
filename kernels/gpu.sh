#!/bin/bash
# The GPU correctness tests (bf16 too), then the microbenchmarks. Needs only torch, Triton, NumPy and pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=.:kernels${PYTHONPATH:+:$PYTHONPATH}
"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("this needs a CUDA GPU")'
status=0
"$python" -m pytest -q tests/kernels --ignore tests/kernels/test_compile.py || status=$?
"$python" -m benchmarks --seconds 0.2 --out "${1:-build/bench-gpu.json}" "${@:2}" || status=$?
exit "$status"
