"""Arrays and meshes that are spread over the processes which `mpiexec` starts.

Every rank runs the same program, and makes the same calls in the same order.
"""

from offloom.mpi.arrays import DistributedArray, distribute, zeros
from offloom.mpi.gather_scatter import GatherScatter
from offloom.mpi.world import allgather, allreduce, rank, size

__all__ = [
    "DistributedArray",
    "GatherScatter",
    "allgather",
    "allreduce",
    "distribute",
    "rank",
    "size",
    "zeros",
]
