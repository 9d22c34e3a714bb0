"""C and C++ with OpenMP, read through libclang into a small syntax tree."""
