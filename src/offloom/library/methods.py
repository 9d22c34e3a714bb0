"""Methods, by name. Each is a function whose first parameter is the object."""

from typing import Any

import numpy as np

from offloom.library import ordering, scans, sequences, updates
from offloom.library.intrinsics import axes_of, by_numpy, reduce, require, stored


def astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    converted = np.array(a, dtype, copy=True if copy else None)
    return converted if isinstance(a, np.ndarray) else converted[()]


def copy(a: Any, order: str = "C") -> Any:
    return np.array(a, order=order) if isinstance(a, np.ndarray) else a  # type: ignore[call-overload]


def reshape(a: Any, *shape: Any, order: Any = "C") -> Any:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, order)


def transpose(a: Any, *axes: Any) -> Any:
    return np.transpose(a, None if len(axes) == 0 else axes[0] if len(axes) == 1 else axes)


def flatten(a: Any, order: Any = "C") -> Any:
    return np.array(a, order=order).reshape(-1, order=order)


def fill(a: Any, value: Any) -> None:
    require(np.ndim(value) == 0, ValueError, "setting an array element with a sequence")
    a[...] = value


def item(a: Any) -> Any:
    a = stored(a)
    require(a.size == 1, ValueError, "can only convert an array of size 1 to a Python scalar")
    number, kind = a[(0,) * a.ndim], a.dtype.kind
    if kind == "b" or kind == "c":
        return bool(number) if kind == "b" else complex(number)
    return float(number) if kind == "f" else int(number)


def tolist(a: Any) -> Any:
    return item(a) if a.ndim == 0 else [tolist(row) for row in a]


def conjugate(a: Any) -> Any:
    if isinstance(a, np.ndarray) or isinstance(a, np.generic):  # noqa: SIM101
        return np.conjugate(a) if a.dtype.kind == "c" else a
    return complex(a.real, -a.imag) if isinstance(a, complex) else a.real


def is_integer(x: Any) -> bool:
    return bool(np.isfinite(x) and np.floor(x) == x)


def _magnitude(x: Any) -> Any:
    bits = np.uint64(np.int64(x) if isinstance(x, int) else x)
    return -bits if x < 0 else bits


def bit_count(x: Any) -> int:
    bits = _magnitude(x)
    pairs = bits - (bits >> 1 & 0x5555555555555555)
    nibbles = (pairs & 0x3333333333333333) + (pairs >> 2 & 0x3333333333333333)
    return int((nibbles + (nibbles >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56)


def bit_length(x: Any) -> int:
    bits = _magnitude(x)
    for distance in (1, 2, 4, 8, 16, 32):
        bits |= bits >> distance
    return bit_count(bits)


def reduce_(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
) -> Any:
    return reduce(ufunc, array, axis, dtype, keepdims, initial)


def outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    b = stored(b)
    return ufunc(stored(a)[(..., *(None,) * b.ndim)], b)


def _reduced_at(ufunc: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    """Run by Python."""
    return ufunc.reduceat(array, indices, axis, dtype)


def reduceat(ufunc: Any, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
    array, indices = stored(array), stored(indices)
    (number,), own = (
        axes_of(axis, array.ndim),
        reduce(ufunc, np.zeros(1, array.dtype), 0, dtype).dtype,
    )
    shape = (*array.shape[:number], len(indices), *array.shape[number + 1 :])
    return by_numpy(own, shape, _reduced_at, ufunc, array, indices, axis, dtype)


def entry_or(mapping: Any, key: Any, default: Any = None, /) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


_SAME_AS_FUNCTIONS = (
    "all any argmax argmin argpartition argsort clip cumprod cumsum diagonal dot max mean min "
    "nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"
)
OF_ARRAYS: dict[str, Any] = (
    {name: getattr(np, name) for name in _SAME_AS_FUNCTIONS.split()}
    | {f.__name__: f for f in (astype, copy, reshape, transpose, flatten, fill, item, tolist)}
    | {"conj": conjugate, "conjugate": conjugate, "sort": ordering.sort_array}
)
OF_NUMBERS: dict[str, Any] = {f.__name__: f for f in (is_integer, bit_count, bit_length)}
OF_UFUNCS: dict[str, Any] = {
    "reduce": reduce_,
    "reduceat": reduceat,
    "outer": outer,
    "accumulate": scans.accumulate,
    "at": updates.at,
}
updates.PLACE_OF_OUT |= {id(reduce_): 4, id(scans.accumulate): 4, id(outer): None}
OF_LISTS: dict[str, Any] = {
    "append": list.append,
    "pop": list.pop,
    "copy": list,
    "extend": sequences.extend,
    "index": sequences.index,
    "count": sequences.count,
    "sort": ordering.sort_list,
}
