"""`export`: a function or a kernel as C files."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from offloom.api import compiling
from offloom.api.binding import bind
from offloom.api.jit import JitFunction, jit
from offloom.runtime import discovery
from offloom.runtime.arrays import Array
from offloom.support.diagnostics import CompileError, DeviceError
from offloom.support.okl import STAND_IN


def export(
    function: Callable[..., Any],
    /,
    *args: Any,
    path: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    target: str | None = None,
    **kwargs: Any,
) -> tuple[Path, Path]:
    """Writes `path`.c and `path`.h, which build without Python, and gives their paths.

    The C function is named after the path's last part, and takes arguments of the types that these
    have. `target` names a processor. An OKL kernel needs no arguments, but is faster with them.
    """
    from offloom.driver.export.versions import exported
    from offloom.driver.translation import any_arguments
    from offloom.support.files import replace_all

    dispatcher = (function if isinstance(function, JitFunction) else jit(function))._dispatcher
    own = dispatcher.function
    stem = Path(own.__name__ if path is None else path)
    stem = stem.with_suffix("") if stem.suffix in (".c", ".h") else stem
    is_sample = bool(args or kwargs or STAND_IN not in own.__globals__)
    arguments = tuple(map(_dense, bind(own, args, kwargs))) if is_sample else any_arguments(own)
    wanted = stem.name, discovery.canonical(device), target or "portable"
    try:
        with compiling.one_at_a_time():
            header, source = exported(own, arguments, dispatcher.options, *wanted, is_sample)
    except (CompileError, DeviceError) as error:
        raise error.with_traceback(None) from None
    paths = stem.with_suffix(".c"), stem.with_suffix(".h")
    replace_all({paths[0]: source.encode(), paths[1]: header.encode()})
    return paths


def _dense(argument: Any) -> Any:
    """C passes the host's memory, without gaps."""
    argument = argument.numpy() if isinstance(argument, Array) else argument
    has_gaps = type(argument) is np.ndarray and not argument.flags.forc
    return argument.copy() if has_gaps else argument
