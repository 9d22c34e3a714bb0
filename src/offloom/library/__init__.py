"""NumPy functions, written in the Python that offloom compiles."""
