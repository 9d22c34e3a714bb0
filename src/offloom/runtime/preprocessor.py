"""Have the C compiler expand an OKL file's macros and includes."""

from __future__ import annotations

import math
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from offloom.runtime.toolchain import broken_compiler, find_toolchain
from offloom.support.diagnostics import CompileError

_BUILT_IN = ("assert", "float", "limits", "math", "stdbool", "stddef", "stdint", "stdio", "stdlib")
"""Headers whose contents every kernel has anyway."""
_PREDEFINED = ("__OKL__", "__OCCA__", "__OFFLOOM__")
_C_TYPES = {"float32": "float", "float64": "double", "bool": "bool"}
_MOST_LINES_QUOTED = 9


def preprocess(
    source: str | Path,
    defines: Mapping[str, object],
    include_dirs: Iterable[str | os.PathLike[str]],
    includes: Iterable[str | os.PathLike[str]],
) -> bytes:
    """`source` is the text itself, or where it is. The result has line markers."""
    toolchain = find_toolchain()
    flags = [f"-D{name}" for name in _PREDEFINED] + [_flag(*item) for item in defines.items()]
    flags += (f"-I{os.path.abspath(folder)}" for folder in include_dirs)
    for path in includes:
        flags += ("-include", os.path.abspath(path) if os.path.exists(path) else os.fspath(path))
    text = b""
    if isinstance(source, Path):
        source.open("rb").close()
    else:
        text = b'#line 1 "<string>"\n' + source.removeprefix("\ufeff").encode()
    with tempfile.TemporaryDirectory(prefix="offloom-") as empty:
        for name in _BUILT_IN:
            Path(empty, f"{name}.h").touch()
            Path(empty, f"c{name}").touch()
        command = [*toolchain.command, "-E", "-w", "-undef", "-nostdinc", "-isystem", empty, *flags]
        command += ["-x", "c", os.path.abspath(source) if isinstance(source, Path) else "-"]
        try:
            ended = subprocess.run(command, input=text, capture_output=True)
        except OSError as error:
            raise broken_compiler(toolchain, str(error)) from None
    if ended.returncode:
        lines = ended.stderr.decode(errors="replace").splitlines()[:_MOST_LINES_QUOTED]
        raise CompileError("\n".join(line for line in lines if "terminated" not in line))
    return ended.stdout.replace(os.fsencode(empty), b"")


def _flag(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", name):
        raise ValueError(f"{name!r} cannot be the name of a macro")
    return f"-D{name}={_spelt(name, value)}"


def _spelt(name: str, value: object) -> str:
    if isinstance(value, str):
        return " ".join(line.removesuffix("\\") for line in value.splitlines())
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value)) if value != -(2**63) else f"({int(value) + 1} - 1)"
    if isinstance(value, float | np.floating):
        text = repr(float(value))
        if not math.isfinite(value):
            return text.replace("inf", "INFINITY").replace("nan", "NAN")
        return text + "f" * isinstance(value, np.float32)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        dtype = np.dtype(value)
        if dtype.kind in "iu" or dtype.name in _C_TYPES:
            return _C_TYPES.get(dtype.name, f"{dtype.name}_t")
    raise TypeError(f"the define {name} is {value!r}, not a number, a string or a real NumPy dtype")
