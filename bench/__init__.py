"""Benchmarks of the whole product. They race by the rules of kernels/benchmarks, so they need PYTHONPATH=kernels."""
