"""Methods, by name. Each is a function whose first parameter is the object."""

from typing import Any

import numpy as np

from offloom.library import sequences
from offloom.library.intrinsics import reduce, require, stored


def astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    converted = np.array(a, dtype, copy=True if copy else None)
    return converted if isinstance(a, np.ndarray) else converted[()]


def copy(a: Any, order: str = "C") -> Any:
    return np.array(a, order=order) if isinstance(a, np.ndarray) else a  # type: ignore[call-overload]


def reshape(a: Any, *shape: Any, order: Any = "C") -> Any:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape, order)


def transpose(a: Any, *axes: Any) -> Any:
    return np.transpose(a, None if len(axes) == 0 else axes[0] if len(axes) == 1 else axes)


def flatten(a: Any) -> Any:
    return np.array(a, order="C").reshape(-1)


def fill(a: Any, value: Any) -> None:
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


def outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    b = stored(b)
    return ufunc(stored(a)[(..., *(None,) * b.ndim)], b)


def entry_or(mapping: Any, key: Any, default: Any = None, /) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


_SAME_AS_FUNCTIONS = (
    "all any argmax argmin argsort clip cumprod cumsum dot max mean min nonzero prod ravel round squeeze std "
    "sum swapaxes trace var"
)
OF_ARRAYS: dict[str, Any] = (
    {name: getattr(np, name) for name in _SAME_AS_FUNCTIONS.split()}
    | {f.__name__: f for f in (astype, copy, reshape, transpose, flatten, fill, item, tolist)}
    | {"conj": conjugate, "conjugate": conjugate}
)
OF_NUMBERS: dict[str, Any] = {"is_integer": is_integer}
OF_UFUNCS: dict[str, Any] = {"reduce": reduce, "outer": outer}
OF_LISTS: dict[str, Any] = {
    "append": list.append,
    "pop": list.pop,
    "copy": list,
    "extend": sequences.extend,
    "index": sequences.index,
    "count": sequences.count,
}
