"""Plain Python and NumPy, compiled for every processor you own."""

import importlib
from typing import TYPE_CHECKING

from offloom.support.diagnostics import CompileError, DeviceError

__version__ = "0.1.0"

__all__ = [
    "Array",
    "CompileError",
    "DeviceError",
    "Event",
    "Stream",
    "__version__",
    "asarray",
    "atomic",
    "barrier",
    "devices",
    "empty",
    "export",
    "inner",
    "jit",
    "kernel",
    "load",
    "loads",
    "outer",
    "prange",
    "profile",
    "random",
    "shared",
    "use",
    "zeros",
]

_HOMES = {
    "Array": "runtime.arrays",
    **dict.fromkeys(("asarray", "empty", "zeros"), "api.arrays"),
    **dict.fromkeys(("devices", "use"), "api.devices"),
    **dict.fromkeys(("barrier", "inner", "outer", "shared"), "explicit"),
    **dict.fromkeys(("Event", "Stream"), "api.streams"),
    **dict.fromkeys(("jit", "kernel"), "api.jit"),
    **dict.fromkeys(("load", "loads"), "api.okl"),
    "export": "api.export",
    "prange": "api.prange",
    "profile": "profiling.recording",
}

if TYPE_CHECKING:
    from offloom import atomic, random
    from offloom.api.arrays import asarray, empty, zeros
    from offloom.api.devices import devices, use
    from offloom.api.export import export
    from offloom.api.jit import jit, kernel
    from offloom.api.okl import load, loads
    from offloom.api.prange import prange
    from offloom.api.streams import Event, Stream
    from offloom.explicit import barrier, inner, outer, shared
    from offloom.profiling.recording import profile
    from offloom.runtime.arrays import Array
else:

    def __getattr__(name: str) -> object:
        """The first use imports them all. So commands that need no NumPy start without it."""
        if name not in __all__:
            raise AttributeError(f"module 'offloom' has no attribute {name!r}")
        for module in ("atomic", "random"):
            importlib.import_module(f"offloom.{module}")
        if name not in ("atomic", "random"):
            for own, home in _HOMES.items():
                globals()[own] = getattr(importlib.import_module(f"offloom.{home}"), own)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
