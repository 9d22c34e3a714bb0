"""`load` and `loads`: OKL files, whose kernels are called like `jit` functions."""

from __future__ import annotations

import keyword
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from offloom.api import compiling
from offloom.api.jit import JitFunction
from offloom.runtime import cache
from offloom.runtime.programs import environment
from offloom.support.boundary import Options
from offloom.support.okl import STAND_IN, OklKernel, Signature

Paths = Iterable[str | os.PathLike[str]]


class Kernels:
    """The kernels of one file, each as an attribute."""

    __module__ = "offloom"

    def __init__(self, text: bytes, device: str | None, checks: bool, fma: bool) -> None:
        for signature in _signatures(text):
            kernel = OklKernel(text, signature, bool(checks), bool(fma))
            setattr(self, signature.name, _callable(kernel, device))

    def __getattr__(self, name: str) -> JitFunction[..., None]:
        raise AttributeError(
            f"the file has no kernel {name!r}; it has {', '.join(vars(self)) or 'none'}"
        )

    def __repr__(self) -> str:
        return f"<offloom kernels {', '.join(vars(self))}>"


def load(
    path: str | os.PathLike[str],
    defines: Mapping[str, object] | None = None,
    include_dirs: Paths = (),
    device: str | None = None,
    *,
    includes: Paths = (),
    checks: bool = True,
    fma: bool = True,
) -> Kernels:
    """Reads an OKL file. Each kernel is compiled when it is first called.

    `includes` are read before the file. Without `checks`, an access out of range is not noticed.
    """
    return Kernels(_text(Path(path), defines, include_dirs, includes), device, checks, fma)


def loads(
    source: str,
    defines: Mapping[str, object] | None = None,
    include_dirs: Paths = (),
    device: str | None = None,
    *,
    includes: Paths = (),
    checks: bool = True,
    fma: bool = True,
) -> Kernels:
    """As `load`, from a string."""
    if not isinstance(source, str):
        raise TypeError(f"loads takes OKL as a string, not {type(source).__name__}")
    return Kernels(_text(source, defines, include_dirs, includes), device, checks, fma)


def _text(source: str | Path, defines: Mapping[str, object] | None, *paths: Paths) -> bytes:
    from offloom.runtime.preprocessor import preprocess  # `jit` starts without what it imports.

    lists = ([own] if isinstance(own, str | os.PathLike) else own for own in paths)
    return preprocess(source, defines or {}, *lists)


def _signatures(text: bytes) -> tuple[Signature, ...]:
    shelf = cache.Shelf(cache.checksum(text), environment(), "signatures")
    found: tuple[Signature, ...] | None = next((entry.record for entry in shelf.entries()), None)
    if found is None:
        shelf.replace(found := compiling.read_signatures(text))
    return found


def _callable(kernel: OklKernel, device: str | None) -> JitFunction[..., None]:
    """Wraps a Python function with the kernel's parameters, whose code tells which it is."""
    name, parameters, file, line = kernel.signature
    names: list[str] = []
    for parameter in parameters:
        own = parameter.name if parameter.name.isidentifier() else "unnamed"
        while keyword.iskeyword(own) or own in names:
            own += "_"
        names.append(own)
    listed = ", ".join(names)
    scope: dict[str, Any] = {STAND_IN: kernel}
    function: FunctionType = eval(f"lambda {listed}: __compiled__({listed})", scope)
    identity = f"{cache.checksum(kernel.text)} {kernel.checks} {kernel.fma}"
    code = function.__code__
    function.__code__ = code.replace(
        co_consts=(*code.co_consts, identity),
        co_name=name,
        co_qualname=name,
        co_filename=file,
        co_firstlineno=line,
    )
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{name}({', '.join(f'{own.spelling} {own.name}' for own in parameters)})"
    scope["__compiled__"] = compiled = JitFunction[..., None](function, device, Options())
    return compiled
