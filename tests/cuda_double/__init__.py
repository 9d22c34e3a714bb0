"""A test double of the CUDA driver: a `libcuda.so.1` that emulates two small GPUs on the CPU.

`driver/` answers the driver's API, and refuses whatever the real one may refuse. `ptx/` runs
kernels by interpreting the PTX that NVRTC embeds in a cubin built with `-lineinfo`. Passing here
says nothing about speed, about `ptxas`, or about a real GPU's weak memory ordering.

Variables of the environment set the scene (the defaults are in brackets):

    CUDA_DOUBLE_DEVICES [2]            CUDA_DOUBLE_MEMORY [2147483648]
    CUDA_DOUBLE_CAPABILITY [90]        CUDA_DOUBLE_MULTIPROCESSORS [2]
    CUDA_DOUBLE_DRIVER_VERSION [13050] CUDA_DOUBLE_INIT_ERROR [0]
"""

import ctypes
import functools
import os
from collections import Counter

from tests.cuda_double.building import built


def install(*, cublas: bool = False) -> None:
    """Make this process use the double, for good. Call it before anything loads the driver."""
    _driver()
    if cublas:
        for name in ("libcublasLt.so.13", "libcublas.so.13"):
            ctypes.CDLL(str(built() / "cublas" / name))


def environment(*, cublas: bool = False, **settings: int) -> dict[str, str]:
    """The variables to add for a child process. `devices=1` sets CUDA_DOUBLE_DEVICES, and so on."""
    folders = [built(), cublas and built() / "cublas", os.environ.get("LD_LIBRARY_PATH")]
    variables = {f"CUDA_DOUBLE_{name.upper()}": str(value) for name, value in settings.items()}
    return variables | {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)}


def counts() -> Counter[str]:
    """Totals so far, to be subtracted from later ones.

    Calls go by their names without `_v2`. There are also `copies_to_device`, `bytes_to_device`,
    the same for `to_host` and `on_device`, `allocated_bytes` (now), `refusals` and `faults`.
    """
    totals: Counter[str] = Counter()
    total = ctypes.c_int64()
    while name := _driver().double_counter(len(totals), ctypes.byref(total)):
        totals[name.decode()] = total.value
    return totals


def fail_next(call: str, error: int) -> None:
    """Make the next call of that name (without `_v2`) do nothing but return `error`."""
    _driver().double_fail_next(call.encode(), error)


@functools.cache
def _driver() -> ctypes.CDLL:
    # The loader answers a request for a bare name with the first library that bore that name.
    driver = ctypes.CDLL(str(built() / "libcuda.so.1"))
    if not hasattr(ctypes.CDLL("libcuda.so.1"), "double_counter"):
        raise RuntimeError("the real CUDA driver was loaded before its test double")
    driver.double_counter.restype = ctypes.c_char_p
    return driver
