"""Build, count and time the versions of a kernel."""

import ctypes
import functools
import inspect
import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.isolation import Failure
from benchmarks.study.kernels import CALLERS
from benchmarks.timing import fastest_call
from benchmarks.workload import Workload, outputs

FOLDER = Path(__file__).parent
FLAGS = ("-O3", "-march=native", "-shared", "-fPIC")
_INCLUDE = re.compile(r'#include \\?"([\w./]+)')
_C_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_PYTHON_COMMENT = re.compile(r'""".*?"""|#[^\n]*', re.DOTALL)


@dataclass(frozen=True)
class Offloom:
    name: str
    device: str

    def absence(self) -> str | None:
        return _without_device(self.device)

    def lines(self, kernels: Iterable[Workload]) -> int:
        """With a line for each `@ol.jit`."""
        return sum(1 + _count(inspect.getsource(k.function), _PYTHON_COMMENT) for k in kernels)

    def prepare(self, kernel: Workload, scratch: Path) -> Callable:
        import offloom as ol

        return ol.jit(kernel.function, device=self.device)


@dataclass(frozen=True)
class ByHand:
    name: str
    sources: str
    """A kernel's file, with `{}` for its name."""
    compiler: str
    options: tuple[str, ...]
    header: str
    package: str
    device: str = "cpu"

    def absence(self) -> str | None:
        language = "c++" if self.sources.endswith(".cpp") else "c"
        command = [self.compiler, "-E", "-x", language, "-include", self.header, "/dev/null"]
        try:
            subprocess.run(command, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return f"it needs {self.compiler} and <{self.header}> (Debian's {self.package})"
        return _without_device(self.device)

    def lines(self, kernels: Iterable[Workload]) -> int:
        """Of the kernels' files and all that they include from this folder, each file once."""
        files = {file for kernel in kernels for file in _with_includes(self._source(kernel))}
        return sum(_count(file.read_text(), _C_COMMENT) for file in files)

    def prepare(self, kernel: Workload, scratch: Path) -> Callable:
        library = scratch / f"{self.name}-{kernel.name}.so"
        command = [self.compiler, *FLAGS, self._source(kernel), *self.options, "-o", library]
        if (built := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise Failure(built.stderr)
        function = ctypes.CDLL(library)[kernel.name]

        def call(*arguments: np.ndarray | int) -> None:
            function(*(x if isinstance(x, int) else x.ctypes for x in arguments))

        return functools.partial(CALLERS[kernel.name], call)

    def _source(self, kernel: Workload) -> Path:
        return FOLDER / self.sources.format(kernel.name)


Contender = Offloom | ByHand

_TBB = ("-fopenmp-simd", str(FOLDER / "tbb/threads.cpp"), "-ltbb")
_OPENCL = (f'-DFOLDER="{FOLDER / "opencl"}"', "-lOpenCL")
CONTENDERS: list[Contender] = [
    Offloom("offloom cpu", "cpu"),
    ByHand("OpenMP", "openmp/{}.c", "gcc", ("-fopenmp",), "omp.h", "gcc"),
    ByHand("oneTBB", "tbb/{}.cpp", "g++", _TBB, "tbb/version.h", "libtbb-dev"),
    Offloom("offloom opencl", "opencl"),
    ByHand("OpenCL", "opencl/{}.c", "gcc", _OPENCL, "CL/cl.h", "ocl-icd-opencl-dev", "opencl"),
]


def measure(
    contender: Contender, kernel: Workload, size: str, seconds: float, scratch: Path
) -> tuple[float, dict]:
    """The fastest warm call, and the first call's outputs, with the arguments that it changed."""
    function, arguments = contender.prepare(kernel, scratch), kernel.arguments(size)
    originals = [(x, x.copy()) for x in arguments if isinstance(x, np.ndarray)]
    result = function(*arguments)
    written = [(x, original) for x, original in originals if not np.array_equal(x, original)]
    produced = outputs(result, tuple(x for x, _ in written))
    return fastest_call(function, arguments, written, seconds), produced


def _without_device(device: str) -> str | None:
    import offloom as ol

    return None if device in ol.devices() else f"there is no {device} device; see `offloom devices`"


def _with_includes(file: Path) -> set[Path]:
    included = (file.parent / name for name in _INCLUDE.findall(file.read_text()))
    return {file.resolve()}.union(*map(_with_includes, included))


def _count(source: str, comment: re.Pattern) -> int:
    return sum(bool(line.strip()) for line in comment.sub("", source).splitlines())
