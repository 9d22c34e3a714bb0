"""Build the test double's libraries, once for all the processes that use the same sources."""

import fcntl
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parent
FLAGS = [
    *("-shared", "-fPIC", "-pthread", "-O2", "-g", "-Wall", "-D_GNU_SOURCE"),
    *("-fvisibility=hidden", "-Wl,-Bsymbolic", "-fno-strict-aliasing"),
    *("-frounding-math", "-ffp-contract=off", "-fno-math-errno"),
]


@functools.cache
def built() -> Path:
    """The folder of `libcuda.so.1`. cuBLAS is in a folder below, so that it is found on request."""
    digest = hashlib.sha256(" ".join(FLAGS).encode())
    for source in sorted(SOURCES.rglob("*.[ch]")):
        digest.update(source.read_bytes())
    home = Path(tempfile.gettempdir(), f"offloom-cuda-double-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    if home.stat().st_uid != os.getuid():
        raise PermissionError(f"{home} belongs to another user")
    folder = home / digest.hexdigest()[:16]
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "finished").exists():
            (folder / "cublas").mkdir(parents=True, exist_ok=True)
            driver = folder / "libcuda.so.1"
            _link(driver, *SOURCES.glob("driver/*.c"), *SOURCES.glob("ptx/*.c"), "-lm", "-ldl")
            _link(folder / "cublas/libcublas.so.13", SOURCES / "cublas.c", driver)
            # Nothing calls this one, but cuda.pathfinder insists on loading it first.
            _link(folder / "cublas/libcublasLt.so.13", "-xc", os.devnull)
            (folder / "finished").touch()
    return folder


def _link(library: Path, *inputs: Path | str) -> None:
    command = ["gcc", *FLAGS, f"-Wl,-soname,{library.name}", "-o", library, *inputs]
    subprocess.run(command, check=True)
