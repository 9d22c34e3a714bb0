"""Plain Python and NumPy, compiled for every processor you own."""

from offloom import random
from offloom.api.arrays import asarray, empty, zeros
from offloom.api.devices import devices, use
from offloom.api.jit import jit
from offloom.api.prange import prange
from offloom.profile.recording import profile
from offloom.runtime.arrays import Array
from offloom.support.diagnostics import CompileError, DeviceError

__version__ = "0.1.0"

__all__ = [
    "Array",
    "CompileError",
    "DeviceError",
    "__version__",
    "asarray",
    "devices",
    "empty",
    "jit",
    "prange",
    "profile",
    "random",
    "use",
    "zeros",
]
