"""Finding the C compiler, and building shared libraries with it.

Finding it runs no program, because every warm start needs its identity for the cache key.
"""

from __future__ import annotations

import contextlib
import os
import platform
import shlex
import sys
from collections.abc import Sequence
from typing import NamedTuple

from offloom.support import settings
from offloom.support.boundary import BRANCHES_IN_LANES
from offloom.support.diagnostics import DeviceError

KERNEL_FLAGS = [
    "-O2",
    "-fopenmp-simd",
    "-fwrapv",
    "-fno-strict-aliasing",  # Arguments of different dtypes may share memory.
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=off",
]

FAMILY_FLAGS = {
    "gcc": [
        "-fpeel-loops",  # Keeps the accumulators of a reduction's lanes in registers.
        "--param=max-completely-peel-times=4",  # Peeling the remainders too only costs time.
        "-fno-tree-slp-vectorize",  # Packing scalars lengthens the chains of an ODE step.
        *("-falign-loops=64", "-falign-jumps=16:8"),  # Or a tight loop's speed is down to luck.
        "-fno-tree-reassoc",  # It lengthens the chains of minima in recurrences.
        "-fno-tree-loop-distribute-patterns",  # Calls of memcpy cost more than short loops.
    ],
    "clang": ["-Wno-pass-failed"],
}

VECTOR_MATH_FLAGS = {
    "gcc": [
        # It would join sin and cos, and then vectorise neither.
        *(f"-fno-builtin-{name}" for name in ("sin", "cos", "sinf", "cosf")),
    ],
    "clang": ["-fveclib=libmvec", "-Wno-unknown-attributes"]
    if platform.machine() == "x86_64"
    else [],
}
"""For sources that declare vector functions. Other code is better off without them."""

_KEEPING_BRANCHES_SIMPLE = {
    "gcc": ["-fno-tree-sink", "-fno-tree-pre", "-fno-thread-jumps"],
    "clang": [],
}
"""These passes move code into branches, which then cannot be vectorised."""

if platform.machine() == "x86_64":
    FAMILY_FLAGS["gcc"].append("-mno-stv")  # Scalar minima in vector registers have long latencies.

MACHINE_FLAGS = {
    "x86_64": ["-march=native", "-mprefer-vector-width=512"],
    "aarch64": ["-mcpu=native"],
    "arm64": ["-mcpu=native"],
}.get(platform.machine(), [])

HEADER_FOLDER = os.path.dirname(os.path.abspath(__file__))

INSTALL_ADVICE = "Install gcc or clang (`apt install gcc`, `dnf install gcc`)"

# CC may ask for fast math, and loading such a library makes the whole process flush subnormals.
_LIBRARY_FLAGS = ["-fno-fast-math", "-fPIC", "-shared", "-pipe", f"-I{HEADER_FOLDER}"]
if sys.platform == "darwin":
    _LIBRARY_FLAGS += ["-undefined", "dynamic_lookup"]

_MOST_LINES_QUOTED = 8


class Toolchain(NamedTuple):
    command: tuple[str, ...]
    setting: str | None
    """The environment variable that named it."""
    family: str
    """"gcc" or "clang"."""
    identity: str
    """Changes when the compiler is replaced."""

    def __str__(self) -> str:
        command = shlex.join(self.command)
        return f"{command} (from {self.setting})" if self.setting else command


def find_toolchain() -> Toolchain:
    for setting, value in settings.compilers():
        try:
            words = shlex.split(value)
        except ValueError:
            words = [value]
        if setting == "CC" and _is_offloom(words):
            continue
        if toolchain := _describe(words, setting):
            return toolchain
        raise DeviceError(
            f"{setting} is set to {value!r}, which is not a program that can be run.\n"
            f"  {INSTALL_ADVICE}, and set {setting} to it or unset {setting}."
        )
    for name in ("cc", "gcc", "clang"):
        if toolchain := _describe([name], None):
            return toolchain
    raise DeviceError(
        "no C compiler was found: cc, gcc and clang are not on PATH.\n"
        f"  {INSTALL_ADVICE}, or name a compiler in OFFLOOM_CC or CC."
    )


class Build:
    """A compiler that is running. The source file "-" is the text given to `finish`."""

    def __init__(self, toolchain: Toolchain, arguments: Sequence[str], output: str) -> None:
        import subprocess  # A warm start does without it.

        self._toolchain = toolchain
        self.output = output
        try:
            self._process = subprocess.Popen(
                [*toolchain.command, *_LIBRARY_FLAGS, *arguments, "-o", output],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise broken_compiler(toolchain, str(error)) from None

    def finish(self, text: str = "") -> bytes:
        """The library's contents. Its file is gone afterwards, whatever happens."""
        try:
            messages = self._process.communicate(text.encode())[0].decode(errors="replace")
            if self._process.returncode or not os.path.exists(self.output):
                status = f"exit status {self._process.returncode}, and no library"
                raise broken_compiler(self._toolchain, messages.strip() or status)
            with open(self.output, "rb") as file:
                return file.read()
        finally:
            self._process.kill()
            self._process.wait()
            with contextlib.suppress(OSError):
                os.unlink(self.output)


def build_kernel(toolchain: Toolchain, source: str, output: str) -> bytes:
    # Where glibc has libmvec, `-lm` brings it in.
    arguments = [*kernel_flags(toolchain, source), "-x", "c", "-", "-lm"]
    return Build(toolchain, arguments, output).finish(source)


def kernel_flags(toolchain: Toolchain, source: str) -> list[str]:
    arguments = [*KERNEL_FLAGS, *FAMILY_FLAGS[toolchain.family], *MACHINE_FLAGS]
    if "simd(" in source:
        arguments = [*VECTOR_MATH_FLAGS[toolchain.family], *arguments]
    if BRANCHES_IN_LANES in source:
        arguments = [*_KEEPING_BRANCHES_SIMPLE[toolchain.family], *arguments]
    return arguments


def broken_compiler(toolchain: Toolchain, messages: str) -> DeviceError:
    quoted = "".join(f"      {line}\n" for line in messages.splitlines()[:_MOST_LINES_QUOTED])
    return DeviceError(
        f"the C compiler {toolchain} did not build a working library:\n{quoted}"
        f"  {INSTALL_ADVICE} with the C library's headers, and name it in "
        f"{toolchain.setting or 'OFFLOOM_CC or CC'}."
    )


def _is_offloom(words: Sequence[str]) -> bool:
    return any(os.path.basename(word) == "offloom" for word in words if word[:1] != "-")


def _describe(words: Sequence[str], setting: str | None) -> Toolchain | None:
    if not words or (program := _which(words[0])) is None:
        return None
    # After a launcher such as ccache, the compiler is a later word.
    others = [_which(word) for word in words[1:] if not word.startswith("-")]
    files = [os.path.realpath(path) for path in (program, *others) if path]
    names = " ".join(map(os.path.basename, files))
    is_clang = "clang" in names or (sys.platform == "darwin" and "gcc-" not in names)
    stamps = [(path, os.path.getsize(path), os.path.getmtime(path)) for path in files]
    return Toolchain(
        (program, *words[1:]), setting, "clang" if is_clang else "gcc", repr((words, stamps))
    )


def _which(name: str) -> str | None:
    """`shutil.which`, without the milliseconds that importing `shutil` takes."""
    for folder in [""] if os.sep in name else os.get_exec_path():
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return os.path.abspath(path)
    return None
