"""Matrix products by cuBLAS, on the legacy default stream like all other work."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import importlib
import os
import sys
from ctypes import byref, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from offloom.support.diagnostics import DeviceError

_MAJORS = (13, 12)
_PREFIXES = {"float32": "S", "float64": "D", "complex64": "C", "complex128": "Z"}
_AS_IT_IS, _TRANSPOSED = 0, 1
_ALLOCATION_FAILED = 3


def is_installed(driver_major: int) -> bool:
    """Whether cuda.pathfinder would find one that suits the driver. Loading it to find out would
    cost every start hundreds of megabytes of mappings, so this looks where pathfinder does."""
    folders = [os.path.join(glob.escape(path), "nvidia", "*", "lib") for path in sys.path]
    for variable in ("CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME"):
        if root := os.environ.get(variable):
            folders.append(os.path.join(glob.escape(root), "lib*"))
    folders += map(glob.escape, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    listed = b""
    with contextlib.suppress(OSError), open("/etc/ld.so.cache", "rb") as file:
        listed = file.read()
    for major in _MAJORS:
        name = f"libcublas.so.{major}"
        if (
            _is_loaded(name)
            or name.encode() in listed
            or any(glob.glob(os.path.join(folder, name)) for folder in folders)
        ):
            return major <= driver_major
    return False


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def leading_dimension(matrix: np.ndarray) -> int | None:
    """In elements, if BLAS can take the matrix as one whose rows are contiguous."""
    (rows, columns), (between, within) = matrix.shape, matrix.strides
    step, rest = divmod(between, matrix.itemsize) if rows > 1 else (columns, 0)
    fits = (columns == 1 or within == matrix.itemsize) and step >= columns and not rest
    # NumPy aligns a complex number like its parts, and CUDA like the whole.
    return int(step) if fits and not matrix.ctypes.data % matrix.itemsize else None


class Blas:
    """One handle. Its context must be current, and one thread at a time may use it."""

    def __init__(self) -> None:
        try:
            found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cublas")
            self._library = ctypes.CDLL(found.abs_path)
        except (ImportError, RuntimeError, OSError) as error:
            raise DeviceError(
                f"cuBLAS seems to be installed, but did not load: {str(error).splitlines()[0]}\n"
                '  Run `pip install ".[cublas]"` in offloom\'s folder.'
            ) from None
        # A new handle has the default stream, and the default math mode, which never uses TF32.
        self._handle = c_void_p()
        self._call("cublasCreate_v2", byref(self._handle))

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            advice = "\n  The device is out of memory." if status == _ALLOCATION_FAILED else ""
            raise DeviceError(f"cuBLAS failed in {function} with status {status}.{advice}")

    def multiply(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        """None is empty. `out` is C-contiguous; the others or their transposes have a leading
        dimension. BLAS sees each as its transpose, so it is asked for `b.T @ a.T`."""
        (a_form, a_step), (b_form, b_step) = _operand(a), _operand(b)
        (rows, inner), columns = a.shape, b.shape[1]
        is_wide = max(rows, inner, columns, a_step, b_step) >= 2**31
        size = c_int64 if is_wide else c_int
        one, zero = np.ones(1, out.dtype), np.zeros(1, out.dtype)
        self._call(
            f"cublas{_PREFIXES[out.dtype.name]}gemm_v2{'_64' * is_wide}",
            self._handle, b_form, a_form, size(columns), size(rows), size(inner),
            _address(one), _address(b), size(b_step), _address(a), size(a_step),
            _address(zero), _address(out), size(columns),
        )  # fmt: skip


def _operand(matrix: np.ndarray) -> tuple[int, int]:
    if step := leading_dimension(matrix):
        return _AS_IT_IS, step
    return _TRANSPOSED, leading_dimension(matrix.T) or 0


def _address(array: np.ndarray) -> c_void_p:
    return c_void_p(array.ctypes.data)
