"""offloom beside its peers: `python -m benchmarks`, `benchmarks.overheads` and `benchmarks.gpu`."""
