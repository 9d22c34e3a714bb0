"""Sharing arrays with other libraries, through DLPack and `__cuda_array_interface__`.

NumPy makes and takes the DLPack capsules, since it never touches an array's elements to do so.
Only the device that a capsule names is changed on the way.
"""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from offloom.runtime import discovery
from offloom.support.kinds import Phantom, foreign_phantom, phantom_type

if TYPE_CHECKING:
    from offloom.runtime.cuda import CudaDevice

CPU, _CUDA, _PINNED, _OPENCL, _MANAGED = 1, 2, 3, 4, 13
_DEVICE_TYPES = {"cpu": CPU, "cuda": _CUDA, "opencl": _OPENCL}
_LEGACY_STREAM = 1
_READ_ONLY = 1


class _Capsule:
    """The fields of a DLPack capsule that NumPy cannot be left to handle."""

    def __init__(self, capsule: object) -> None:
        api = ctypes.pythonapi
        name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        start = pointer(("PyCapsule_GetPointer", api))(capsule, name(capsule))
        if name(capsule) not in (b"dltensor", b"dltensor_versioned"):
            raise BufferError("it gave something other than an unused DLPack capsule")
        is_versioned = name(capsule) == b"dltensor_versioned"
        self.flags = ctypes.c_uint64.from_address(start + 24).value if is_versioned else None
        self.device: Any = (ctypes.c_int32 * 2).from_address(start + (40 if is_versioned else 8))


# --- Export ---


def dlpack_device(device: str) -> tuple[int, int]:
    family, _, number = device.partition(":")
    return _DEVICE_TYPES[family], int(number or 0)


def to_dlpack(array: np.ndarray, device: str, max_version: tuple[int, int] | None) -> object:
    options: dict[str, Any] = {"max_version": max_version} if max_version else {}
    capsule = array.__dlpack__(**options)
    _Capsule(capsule).device[:] = dlpack_device(device)
    return capsule


def to_cuda_interface(phantom: Phantom) -> dict[str, Any]:
    """The device must have finished its work on the array, since this names no stream."""
    described = phantom.__array_interface__
    address, read_only = described["data"]
    return {
        **{key: described[key] for key in ("shape", "typestr", "strides")},
        "data": (address if phantom.size else 0, read_only),
        "stream": None,
        "version": 3,
    }


# --- Import ---


@foreign_phantom.register(object)
def _from_other_library(array: Any) -> Phantom:
    """Work that the library has queued on the array comes before any that offloom queues later."""
    try:
        if hasattr(type(array), "__dlpack__"):
            return _from_dlpack(array)
        return _from_cuda_interface(array)
    except (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"a {type(array).__name__} cannot be shared: {error}") from None


def _from_dlpack(array: Any) -> Phantom:
    kind, number = array.__dlpack_device__()
    if kind not in (CPU, _PINNED, _CUDA, _MANAGED):
        raise BufferError("it is neither in the host's memory nor on a CUDA device")
    on_host = kind in (CPU, _PINNED)
    options = {} if on_host else {"stream": _LEGACY_STREAM}
    opened = []

    def relabelled(**asked: Any) -> object:
        version = {key: asked[key] for key in asked.keys() & {"max_version"}}
        try:
            capsule = array.__dlpack__(**options, **version)
        except TypeError:  # It is from before DLPack 1.
            capsule = array.__dlpack__(**options)
        fields = _Capsule(capsule)
        opened.append((fields, fields.device[:]))
        fields.device[:] = (CPU, 0)
        return capsule

    shared = np.from_dlpack(SimpleNamespace(__dlpack__=relabelled))
    fields, fields.device[:] = opened[-1]
    writeable = _is_mutable(array) if fields.flags is None else not fields.flags & _READ_ONLY
    described = shared.__array_interface__
    described["data"] = (described["data"][0], not writeable)
    return _phantom("cpu" if on_host else f"cuda:{number}", described, shared.base)


def _is_mutable(array: Any) -> bool:
    """Capsules from before DLPack 1 do not say, and JAX's arrays must not be written."""
    try:
        return not array.__cuda_array_interface__["data"][1]
    except (AttributeError, RuntimeError, TypeError):
        return any(cls.__module__ == "torch" for cls in type(array).__mro__)


def _from_cuda_interface(array: Any) -> Phantom:
    offered = array.__cuda_array_interface__
    if offered.get("mask") is not None:
        raise TypeError("it is masked")
    address, read_only = offered["data"]
    devices = cast("list[CudaDevice]", discovery.family_devices("cuda"))
    device = devices[devices[0].number_of_owner(address) if address else 0]
    if stream := offered.get("stream"):
        device.follow_stream(stream)
    strides = offered.get("strides")
    described = {
        "shape": tuple(offered["shape"]),
        "typestr": offered["typestr"],
        "strides": None if strides is None else tuple(strides),
        "data": (address, bool(read_only)),
        "version": 3,
    }
    return _phantom(device.name, described, array)


def _phantom(device: str, described: dict[str, Any], keeper: object) -> Phantom:
    dtype = np.dtype(described["typestr"])
    if dtype.hasobject or not (described["data"][0] or 0 in described["shape"]):
        raise TypeError("it has no plain data")
    cls = phantom_type(discovery.canonical(device))
    if 0 in described["shape"]:
        empty = np.empty(described["shape"], dtype)
        empty.flags.writeable = not described["data"][1]
        return empty.view(cls)
    return np.asarray(SimpleNamespace(__array_interface__=described, keeper=keeper)).view(cls)
