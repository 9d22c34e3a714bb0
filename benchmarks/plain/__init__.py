"""Twelve programs, each in several plain phrasings, against peers that get the very same source."""

from benchmarks.plain import dense, irregular, pointwise, stencils

WORKLOADS = [*pointwise.WORKLOADS, *stencils.WORKLOADS, *dense.WORKLOADS, *irregular.WORKLOADS]
