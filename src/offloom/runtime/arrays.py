"""`ol.Array`: an array that stays on its device between calls.

NumPy works out views, shapes and errors on the array's phantom; only copies reach the device.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, Literal, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from offloom.runtime import device_library, discovery, interchange
from offloom.support.kinds import (
    ArrayWrapper,
    Phantom,
    foreign_phantom,
    is_foreign_array,
    phantom_type,
    require_plain_class,
    require_plain_data,
    supported_dtype,
)


class Array(ArrayWrapper, NDArrayOperatorsMixin):
    """An array in one device's memory, made by `ol.asarray`, `ol.zeros`, `ol.empty` or a call.

    Compute with it in `jit` functions. Outside them, operators and NumPy's functions work on
    copies in the host's memory, and give NumPy arrays.
    """

    __slots__ = ()
    __module__ = "offloom"

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("make an ol.Array with ol.asarray, ol.zeros or ol.empty")

    @property
    def device(self) -> str:
        return self._phantom.home

    @property
    def shape(self) -> tuple[int, ...]:
        return self._phantom.shape

    @property
    def dtype(self) -> np.dtype:
        return self._phantom.dtype

    @property
    def ndim(self) -> int:
        return self._phantom.ndim

    @property
    def size(self) -> int:
        return self._phantom.size

    @property
    def itemsize(self) -> int:
        return self._phantom.itemsize

    @property
    def nbytes(self) -> int:
        return self._phantom.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        return self._phantom.strides

    def __len__(self) -> int:
        return len(self._phantom)

    def __repr__(self) -> str:
        return f"offloom.Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __str__(self) -> str:
        return str(self.numpy())

    def __getattr__(self, name: str) -> Any:
        is_numpys = not name.startswith("_") and hasattr(np.ndarray, name)
        hint = "; use it inside a jit function, or on .numpy()" * is_numpys
        raise AttributeError(f"an ol.Array has no attribute {name!r}{hint}")

    # --- Views ---

    @property
    def T(self) -> Array:
        return wrap(self._phantom.T)

    def transpose(self, *axes: Any) -> Array:
        return wrap(self._phantom.transpose(*axes))

    def reshape(self, *shape: Any) -> Array:
        """A view where NumPy's would be one, and otherwise a copy."""
        try:
            return wrap(self._phantom.reshape(*shape, copy=False))
        except (TypeError, ValueError):  # NumPy 2.0 has no `copy`. A bad shape is raised again.
            dense = self if self._phantom.flags.c_contiguous else self.copy()
            return wrap(dense._phantom.reshape(*shape))

    def __getitem__(self, index: Any) -> Any:
        view, is_element = self._select(index)
        return _fetch(view)[()] if is_element else wrap(view)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numpy()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        _assign(self._select(index)[0], value)

    def _select(self, index: Any) -> tuple[Phantom, bool]:
        items = [_basic(item) for item in (index if isinstance(index, tuple) else (index,))]
        has_ellipsis = any(item is Ellipsis for item in items)
        # With an ellipsis NumPy gives a view even of one element, rather than reading it.
        view = self._phantom[tuple(items) if has_ellipsis else (*items, ...)]
        return cast(Phantom, view), not view.ndim and not has_ellipsis

    # --- Copies ---

    def numpy(self) -> np.ndarray:
        """A copy in the host's memory."""
        return _fetch(self._phantom)

    def copy(self) -> Array:
        """A C-contiguous copy on the same device."""
        return copy_to(self.device, self, self.dtype, "C")

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __complex__(self) -> complex:
        return complex(self.numpy())

    def __reduce__(self) -> tuple[Any, ...]:
        return copy_to, (self.device, self.numpy(), self.dtype)

    def __copy__(self) -> Array:
        return copy_to(self.device, self, self.dtype)

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def _set_to_product(self, a: Array, b: Array) -> None:
        from offloom.runtime.cublas import leading_dimension

        device = discovery.find(self.device)
        if device is None or not (a.size and b.size):
            self[...] = a.numpy() @ b.numpy()
            return
        a, b = (
            x if leading_dimension(x._phantom) or leading_dimension(x._phantom.T) else x.copy()
            for x in (a, b)
        )
        device.multiply(a._phantom, b._phantom, self._phantom)

    # --- Other libraries ---

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is not False:
            return np.asarray(self.numpy(), dtype)
        if self.device != "cpu":
            raise ValueError(f"an array on {self.device} cannot be given to NumPy without a copy")
        return np.asarray(self._phantom, dtype, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = options.get("out", inputs[:1] if method == "at" else ())
        operands = {id(x): x for x in (*inputs, *options.values(), *targets)}
        copies = {key: x.numpy() for key, x in operands.items() if isinstance(x, Array)}

        def on_host(operand: Any) -> Any:
            return copies.get(id(operand), operand)

        options = {key: on_host(value) for key, value in options.items()}
        if "out" in options:
            options["out"] = tuple(map(on_host, targets))
        results = getattr(ufunc, method)(*map(on_host, inputs), **options)
        written = {id(on_host(x)): x for x in targets if isinstance(x, Array)}
        for target in written.values():
            target[...] = on_host(target)
        if isinstance(results, tuple):
            return tuple(written.get(id(result), result) for result in results)
        return written.get(id(results), results)

    def __dlpack_device__(self) -> tuple[int, int]:
        return interchange.dlpack_device(self.device)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The array is finished when this returns, so it is ready on any stream."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or dl_device[0] != interchange.CPU:
                raise BufferError(f"an array on {self.device} can only be copied to the host")
            return interchange.to_dlpack(self.numpy(), "cpu", max_version)
        if self.device.startswith("opencl"):
            raise BufferError("OpenCL memory cannot be shared with other libraries; use .numpy()")
        return interchange.to_dlpack(
            (self.copy() if copy else self)._finished(), self.device, max_version
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self.device.startswith("cuda"):
            raise AttributeError(f"an array on {self.device} has no __cuda_array_interface__")
        return interchange.to_cuda_interface(self._finished())

    def _finished(self) -> Phantom:
        if device := discovery.find(self.device):
            device.wait(self._phantom)
        return self._phantom


def allocate(
    device: str, shape: Any, dtype: Any, order: Literal["C", "F"] = "C", zeroed: bool = False
) -> Array:
    dtype = supported_dtype(np.dtype(dtype))
    if (found := discovery.find(device)) is None:
        memory = (np.zeros if zeroed else np.empty)(shape, dtype, order)
        return wrap(memory.view(phantom_type(device)))
    shape = np.empty(shape, np.dtype([])).shape  # NumPy checks it, and needs no memory.
    flat = device_library.load().new_array(found.handle, dtype, math.prod(shape), zeroed)
    return wrap(flat.reshape(shape, order=order))


def copy_to(
    device: str, source: Array | np.ndarray, dtype: Any, order: Literal["C", "F"] | None = None
) -> Array:
    layout = source._phantom if isinstance(source, Array) else source
    copy = allocate(device, source.shape, dtype, order or _order_of(layout))
    _assign(copy._phantom, source)
    return copy


def resident_or_numpy(data: Any, dtype: Any) -> Array | np.ndarray:
    """Without a copy if `data` is an array. Otherwise `dtype` is that of the new one."""
    if isinstance(data, Array):
        return data
    if is_foreign_array(data):
        phantom = foreign_phantom(data)
        require_plain_data(phantom)
        return wrap(phantom)
    if isinstance(data, np.ndarray):
        require_plain_class(data)
        return np.asarray(data)
    return np.asarray(data, dtype)


def wrap(phantom: np.ndarray) -> Array:
    array = Array.__new__(Array)
    array._phantom = cast(Phantom, phantom)
    return array


def _basic(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, bool | np.ndarray) or not hasattr(item, "__index__"):
        raise IndexError(
            "an ol.Array takes only integers, slices, None and ... as indices; "
            "index it with arrays in a jit function, or index its .numpy()"
        )
    return operator.index(item)


def _order_of(array: np.ndarray) -> Literal["C", "F"]:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _transfer(device: str, to: np.ndarray, source: np.ndarray) -> None:
    found = discovery.find(device)
    if found and to.size:
        device_library.load().copy(found.handle, to, source)


def _fetch(phantom: Phantom) -> np.ndarray:
    if phantom.home == "cpu":
        return np.array(phantom, order=_order_of(phantom))
    distinct = phantom[(*(slice(None if step else 1) for step in phantom.strides), ...)]
    copy = np.empty(distinct.shape, phantom.dtype, _order_of(phantom))
    _transfer(phantom.home, copy, distinct)
    return copy if copy.shape == phantom.shape else np.broadcast_to(copy, phantom.shape).copy()


def _assign(target: Phantom, value: Any) -> None:
    if not target.flags.writeable:
        raise ValueError("assignment destination is read-only")
    if isinstance(value, Array) or is_foreign_array(value):
        source = cast(Array, resident_or_numpy(value, None))._phantom
        if _copy_within_device(target, source):
            return
        value = np.asarray(source) if source.home == "cpu" else _fetch(source)
    if target.home == "cpu":
        np.asarray(target)[...] = value
        return
    if not (isinstance(value, np.ndarray) and value.dtype == target.dtype):
        # By assignment, so that casts and their errors are NumPy's.
        converted = np.empty(np.shape(value), target.dtype)
        converted[...] = value
        value = converted
    _transfer(target.home, target, _broadcast(np.asarray(value), target.shape))


def _broadcast(source: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """As assignment does it, which also drops leading axes of one element."""
    extra = max(source.ndim - len(shape), 0)
    fitted = source[(0,) * extra + (...,)] if set(source.shape[:extra]) <= {1} else source
    try:
        return np.broadcast_to(fitted, shape)
    except ValueError:
        raise ValueError(
            f"could not broadcast input array from shape {source.shape} into shape {shape}"
        ) from None


def _copy_within_device(target: Phantom, source: Phantom) -> bool:
    """False if it must go by way of the host: drivers cannot cast, repeat or reverse."""
    if target.home == "cpu" or (type(target), target.dtype, target.shape) != (
        type(source), source.dtype, source.shape,
    ):  # fmt: skip
        return False
    axes = zip(target.shape, target.strides, source.strides, strict=True)
    if any(extent > 1 and to * origin <= 0 for extent, to, origin in axes):
        return False
    if np.may_share_memory(target, source) or _memory_of(target) is _memory_of(source):
        between = allocate(target.home, target.shape, target.dtype, _order_of(source))._phantom
        backwards = tuple(axis for axis, step in enumerate(source.strides) if step < 0)
        between = np.flip(between, backwards) if backwards else between
        _transfer(target.home, between, source)
        source = between
    _transfer(target.home, target, source)
    return True


def _memory_of(array: Any) -> object:
    while isinstance(array, np.ndarray):
        array = array.base
    return array
