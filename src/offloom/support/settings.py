"""The environment variables that offloom reads. An empty one counts as unset."""

from __future__ import annotations

import os

PROFILE_FOLDER = "OFFLOOM_PROFILE_FOLDER"


def disabled() -> bool:
    """Whether `jit` functions run undecorated."""
    return _is_on("OFFLOOM_DISABLE")


def dump_ir() -> bool:
    """Whether the IR is verified and printed after each pass."""
    return _is_on("OFFLOOM_DUMP_IR")


def device() -> str | None:
    return _read("OFFLOOM_DEVICE") or None


def share_memory() -> bool | None:
    """Whether OpenCL devices with unified memory use arrays in place. None leaves it to offloom."""
    return _is_on("OFFLOOM_SHARE_MEMORY") if _read("OFFLOOM_SHARE_MEMORY") else None


def no_pool() -> bool:
    """Whether device memory is allocated in exact sizes and not kept, for bounds checkers."""
    return _is_on("OFFLOOM_NO_POOL")


def cache_dir() -> str | None:
    return _read("OFFLOOM_CACHE_DIR") or None


def profile_folder() -> str | None:
    """Where events go. `offloom profile` sets it for the command that it runs."""
    return os.environ.get(PROFILE_FOLDER) or None


def compilers() -> list[tuple[str, str]]:
    """The variables that name a C compiler, with their values. The first takes precedence."""
    return [(name, value) for name in ("OFFLOOM_CC", "CC") if (value := _read(name))]


def threads() -> int:
    """OMP_NUM_THREADS (its outermost level), else the CPUs that this process may use.

    Ranks on one machine that are not bound to CPUs divide them.
    """
    outermost = _read("OMP_NUM_THREADS").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    every = os.cpu_count() or 1
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else every
    neighbours = _number("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE") or 1
    return max(min(own, every // neighbours), 1) if neighbours > 1 else own


def ranks() -> int | None:
    """How many processes an MPI launcher has started, if one has; 0 if it does not say."""
    found = _number("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
    return 0 if found is None and _read("PMIX_RANK") else found


def local_rank() -> int:
    """Among the processes that an MPI launcher has started on this machine."""
    return _number("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID") or 0


def _number(*names: str) -> int | None:
    return next((int(value) for name in names if (value := _read(name)).isdecimal()), None)


def _is_on(name: str) -> bool:
    return _read(name).lower() not in ("", "0", "false", "no", "off")


def _read(name: str) -> str:
    return os.environ.get(name, "").strip()
