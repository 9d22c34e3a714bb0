"""Five kernels as plain Python loops, beside OpenMP C, oneTBB and OpenCL written by hand."""
