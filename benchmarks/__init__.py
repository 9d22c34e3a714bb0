"""offloom beside NumPy and Numba: `python -m benchmarks` and `python -m benchmarks.overheads`."""
