"""NumPy's and Python's functions, written in the Python that offloom compiles.

This code is inlined into its callers and never run as it stands. Array parameters may be pending
elementwise results: use each once, or call `stored` first. Tests of `ndim` and `dtype` are settled
when compiling, so one function serves every rank and type.
"""
