"""From the repository root: PYTHONPATH=kernels python -m benchmarks --help"""
