"""Run a C or C++ program on symbols, to find what each side reads and writes, and when."""
