"""Plain Python and NumPy, compiled for every processor you own."""

from offloom.api.devices import devices
from offloom.api.jit import jit
from offloom.api.prange import prange
from offloom.support.diagnostics import CompileError, DeviceError

__version__ = "0.1.0"

__all__ = ["CompileError", "DeviceError", "__version__", "devices", "jit", "prange"]
