"""What tests run on: the CPU, OpenCL, a real CUDA device, or the test double of CUDA's driver."""

import contextlib
import os
import zlib
from pathlib import Path
from unittest import mock

import pytest

import offloom as ol
from tests import cuda_double

DOUBLE = "cuda-double"
NAMES = ("cpu", "opencl", DOUBLE, "cuda")

H100 = {"units": 132, "lanes_per_unit": 2048}
"""With this a small device gets the kernels of a large one."""


def usual(folder, test):
    """What a test runs on without `--devices`, which has to fit in CI's time.

    Those of the front end gain little on devices. The two accelerators share nearly all of
    the compiler, so they divide the costliest folders between them.
    """
    if folder in ("language", "library"):
        return ["cpu"]
    if folder in ("promise", "irregular"):
        return ["cpu", ("opencl", DOUBLE)[zlib.crc32(test.encode()) % 2]]
    return ["cpu", "opencl", DOUBLE]


def install_double():
    """For this process and its children."""
    cuda_double.install()
    os.environ.update(cuda_double.environment(memory=2**34))


def child_environment():
    """In which a process can import `tests` too."""
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


@contextlib.contextmanager
def running_on(target):
    """Gives the device's name. On the double, all that is compiled must build for sm_80 too."""
    name = "cuda" if target == DOUBLE else target
    if name == "opencl" and name not in ol.devices() and not os.environ.get("CI"):
        pytest.skip("there is no OpenCL device (apt install pocl-opencl-icd)")
    with compiling(check=_builds_for_both if target == DOUBLE else None):
        yield name


@contextlib.contextmanager
def compiling(check=None, **changes):
    """Changes what the compiler is told of the device, and shows `check` each module.

    The cache does not know of the changes, so they are for functions that nothing else compiles.
    """
    from offloom.driver import compiler

    original = compiler.compile_function

    def compile_function(*arguments, gpu=None, **keywords):
        compilation = original(*arguments, gpu=gpu and gpu._replace(**changes), **keywords)
        if check and gpu and gpu.dialect == "cuda" and compilation.manifest.kernels:
            check(compilation.manifest.kernels)
        return compilation

    with mock.patch.object(compiler, "compile_function", compile_function):
        yield


def _builds_for_both(source):
    """Running it on the double builds it for sm_90."""
    from offloom.runtime.nvrtc import build_cubin

    assert build_cubin(source, "sm_80", wide=True)
