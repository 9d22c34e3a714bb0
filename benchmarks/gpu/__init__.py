"""offloom beside CuPy, Numba-CUDA, JAX and `torch.compile`: `python -m benchmarks.gpu`."""
