"""What the steps and kinds of `boundary.py` mean for live objects.

The support library's C repeats these rules for speed. This file is the definition.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from enum import Enum
from itertools import chain
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, ClassVar, Final

import numpy as np
from numpy.lib.stride_tricks import as_strided

from offloom.support.boundary import (
    LARGEST_EXTENT,
    ArrayKind,
    ConstantKind,
    FunctionKind,
    Kind,
    KnownKind,
    Layout,
    ListKind,
    Manifest,
    MissingKind,
    NumberKind,
    ObjectKind,
    Route,
    SequenceKind,
)


class _Missing:
    def __repr__(self) -> str:
        return "MISSING"


MISSING: Final = _Missing()
"""Stands for a global, cell, attribute or item that does not exist."""


class FunctionWrapper:
    """The base of `jit` functions. Compiled code sees `_callee` in their place."""

    py_func: Callable[..., Any]
    _callee: Callable[..., Any]


def exactly(function: Callable[..., Any]) -> Callable[..., Any]:
    """The callee for `exact=True`. The compiler knows its code, and so does the cache's key."""

    def exact_call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return exact_call


EXACT_CALL = exactly(print).__code__


class Phantom(np.ndarray):
    """Describes an array that stays on a device, and keeps its memory alive through `base`.

    The address may have nothing behind it on the host, so only its layout may be used: shape,
    strides, basic indexing, transposition and `np.may_share_memory`. Users never see one.
    """

    home: ClassVar[str]
    """The device's name. Each has a subclass of its own, so comparing types compares devices."""

    __array_ufunc__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on {self.home}>"

    __str__ = __repr__


_phantom_types: dict[str, type[Phantom]] = {}


def phantom_type(device: str) -> type[Phantom]:
    return _phantom_types.get(device) or _phantom_types.setdefault(
        device, type("Phantom", (Phantom,), {"home": device})
    )


class ArrayWrapper:
    """The base of `ol.Array`. Compiled code sees `_phantom` in its place."""

    __slots__ = ("__weakref__", "_phantom")
    _phantom: Phantom


@functools.singledispatch
def foreign_phantom(array: object) -> Phantom:
    """That of another library's array, or a TypeError. The runtime registers how to make one."""
    raise TypeError(f"{type(array).__name__} is not an array that offloom can take")


DTYPE_NAMES: Final = {code: np.dtype(code).name for code in "?bBhHiIlLqQfdFD"}
"""Canonical names of the supported dtypes, by NumPy's character code."""

NUMBER_KINDS: Final[dict[type, NumberKind]] = {
    bool: NumberKind("bool", True),
    int: NumberKind("int64", True),
    float: NumberKind("float64", True),
    complex: NumberKind("complex128", True),
    **{np.dtype(code).type: NumberKind(name, False) for code, name in DTYPE_NAMES.items()},
}
"""By exact type, because a subclass may have arithmetic of its own."""

_KNOWN_PACKAGES = frozenset({"numpy", "math", "cmath", "builtins", "operator", "offloom"})
_WRITTEN_WITH_JIT = ("offloom.graph", "offloom.mpi")
_NUMPY_FUNCTION = type(np.concatenate)
_MOST_SEPARATE_ROWS = 16
_WRITEABLE_FLAG = 0x400
_USE_A_SUPPORTED_DTYPE = "convert it to bool, an integer type, float32/64 or complex64/128"


def unwrap(obj: object) -> Any:
    """What compiled code sees: the function that a `jit` function wraps, the phantom of an array
    that stays on a device, and any other object as it is."""
    if isinstance(obj, FunctionWrapper):
        return obj._callee
    if isinstance(obj, ArrayWrapper):
        return obj._phantom
    if is_foreign_array(obj):
        with contextlib.suppress(TypeError):  # `kind_of` raises it, where the line is known.
            return foreign_phantom(obj)
    return obj


def is_foreign_array(obj: object) -> bool:
    cls = type(obj)
    if issubclass(cls, np.ndarray | np.generic | ArrayWrapper | type):
        return False
    interface = "__cuda_array_interface__"
    return (
        hasattr(cls, "__dlpack__")
        or hasattr(cls, interface)
        or (bool(cls.__dictoffset__) and interface in vars(obj))
    )


def follow(route: Route, source: Any, key: Any) -> Any:
    """The object that one step reaches from `source`, or `MISSING`."""
    match route:
        case "global":
            found = source.__globals__.get(key, MISSING)
            if found is MISSING:
                found = source.__builtins__.get(key, MISSING)
        case "cell":
            try:
                found = source.__closure__[key].cell_contents
            except ValueError:
                found = MISSING
        case "attribute":
            found = getattr(source, key, MISSING)
        case "item":
            try:
                found = source[key]
            except LookupError:
                found = MISSING
        case "type":
            found = type(source)
        case _:
            raise ValueError(f"a {route!r} step has no source")
    return unwrap(found)


def kind_of(obj: Any, fixed: bool = False) -> Kind:
    """Raises TypeError or OverflowError for data that compiled code cannot take."""
    obj = unwrap(obj)
    cls = type(obj)
    if cls in NUMBER_KINDS:
        return ConstantKind(_number_text(obj)) if fixed else _number_kind(obj)
    if issubclass(cls, np.ndarray):
        return _array_kind(obj)._replace(device=obj.home if isinstance(obj, Phantom) else None)
    if is_foreign_array(obj):
        return kind_of(foreign_phantom(obj))
    if issubclass(cls, np.number) and cls.__module__ == "numpy":
        raise TypeError(f"{obj.dtype} numbers are not supported; {_USE_A_SUPPORTED_DTYPE}")
    if obj is MISSING:
        return MissingKind()
    if _is_constant(obj):
        return ConstantKind(repr(obj))
    if cls is list and (types := set(map(type, obj))) <= NUMBER_KINDS.keys():
        return _list_kind(obj, types)
    if cls is list and len(obj) > _MOST_SEPARATE_ROWS and (table := _table_kind(obj)):
        return table
    if cls is list or cls is tuple or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        return SequenceKind(_class_name(cls), len(obj))
    if (name := _known_name(obj)) is not None:
        return KnownKind(name)
    if cls is FunctionType:
        return FunctionKind(code_digest(obj.__code__))
    return ObjectKind(_class_name(cls))


def same_kind(first: Kind, second: Kind) -> bool:
    """Kinds are tuples, so `==` alone would take `KnownKind("x")` for `ObjectKind("x")`."""
    return type(first) is type(second) and first == second


def homes(manifest: Manifest) -> list[str]:
    """The devices of the resident arrays that a function reaches."""
    kinds = (step.kind for step in manifest.steps)
    return [kind.device for kind in kinds if isinstance(kind, ArrayKind) and kind.device]


def passed_values(obj: Any, kind: Kind) -> list[Any]:
    """The values of the IR parameters that a step passes: Python numbers and real arrays."""
    match kind:
        case NumberKind(_, python):
            value = obj if python else obj.item()
            return [value.real, value.imag] if isinstance(value, complex) else [value]
        case ArrayKind(_, order, layout):
            return [_passed_array(np.asarray(obj).transpose(order), layout)]
        case ListKind(elements, rows):
            columns = _list_arrays(list(chain.from_iterable(obj)) if rows else obj, elements)
            shaped = (column.reshape(len(obj), -1) if rows else column for column in columns)
            return [_passed_array(array, "dense") for array in shaped]
    return []


def code_digest(code: CodeType) -> str:
    """The same in every process. It leaves out defaults, which are values and so have steps."""
    return hashlib.blake2b(_constant_text(code).encode(), digest_size=16).hexdigest()


# --- Numbers and lists ---


def _number_kind(number: Any) -> NumberKind:
    if type(number) is int and not -(2**63) <= number < 2**63:
        raise OverflowError("a Python int does not fit in 64 bits; pass a float or an np.uint64")
    return NUMBER_KINDS[type(number)]


def _number_text(number: Any) -> str:
    kind = NUMBER_KINDS[type(number)]
    # The repr of NumPy's numbers depends on the print options.
    return repr(number) if kind.python else f"np.{kind.dtype}({number.item()!r})"


def _list_kind(items: list[Any], types: set[type]) -> ListKind:
    if int in types:
        ints = items if len(types) == 1 else [item for item in items if type(item) is int]
        _number_kind(min(ints))
        _number_kind(max(ints))
    return ListKind(tuple(sorted({NUMBER_KINDS[cls] for cls in types})))


def _table_kind(rows: list[Any]) -> ListKind | None:
    classes = set(map(type, rows))
    if classes not in ({list}, {tuple}) or len(lengths := set(map(len, rows))) > 1 or 0 in lengths:
        return None
    items = list(chain.from_iterable(rows))
    if not NUMBER_KINDS.keys() >= set(map(type, items)):
        return None
    elements = tuple(sorted(set(map(_number_kind, items))))
    return ListKind(elements, "lists" if list in classes else lengths.pop())


def _list_arrays(items: list[Any], elements: tuple[NumberKind, ...]) -> list[np.ndarray]:
    if len(elements) <= 1:
        return [np.array(items, kind.dtype) for kind in elements]
    positions = [elements.index(NUMBER_KINDS[type(item)]) for item in items]
    arrays = [np.zeros(len(items), kind.dtype) for kind in elements]
    for index, (position, item) in enumerate(zip(positions, items, strict=True)):
        arrays[position][index] = item
    return [*arrays, np.array(positions, np.uint8)]


# --- Arrays ---


def _array_kind(array: np.ndarray) -> ArrayKind:
    require_plain_data(array)
    dtype = DTYPE_NAMES[array.dtype.char]
    # Reading `flags.writeable` warns for the results of `np.broadcast_arrays`.
    writeable = bool(array.flags.num & _WRITEABLE_FLAG)
    axes = tuple(range(array.ndim))
    if array.flags.c_contiguous:
        return ArrayKind(dtype, axes, "dense", writeable)
    if array.flags.f_contiguous:
        return ArrayKind(dtype, axes[::-1], "dense", writeable)

    # Axes along which the address never moves keep their places.
    moving = [axis for axis in axes if array.shape[axis] > 1 and array.strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(array.strides[axis])))
    order = tuple(next(by_stride) if axis in moving else axis for axis in axes)
    return ArrayKind(dtype, order, _layout(array.transpose(order), writeable), writeable)


def supported_dtype(dtype: np.dtype) -> np.dtype:
    """The canonical one, in this machine's byte order."""
    if dtype.char not in DTYPE_NAMES:
        raise TypeError(f"arrays of dtype {dtype} are not supported; {_USE_A_SUPPORTED_DTYPE}")
    return np.dtype(DTYPE_NAMES[dtype.char])


def require_plain_class(array: np.ndarray) -> None:
    cls = type(array)
    if cls is not np.ndarray and cls is not np.memmap and not issubclass(cls, Phantom):
        raise TypeError(
            f"{cls.__name__} is a subclass of ndarray whose arithmetic may differ; "
            "pass np.asarray(...) of it if plain data is what you mean"
        )


def require_plain_data(array: np.ndarray) -> None:
    require_plain_class(array)
    supported_dtype(array.dtype)
    if not array.dtype.isnative:
        raise TypeError(
            "an array is not in this machine's byte order; "
            f"convert it with .astype(np.{DTYPE_NAMES[array.dtype.char]})"
        )
    # On 64-bit machines this flag also says that strides are multiples of the element's size.
    if not array.flags.aligned:
        raise TypeError("an array's elements are not aligned in memory; pass a .copy() of it")
    if any(extent > LARGEST_EXTENT for extent in array.shape):
        raise TypeError(f"an array of shape {array.shape} is too long; pass a slice of it")


def _layout(ordered: np.ndarray, writeable: bool) -> Layout:
    if ordered.flags.c_contiguous:
        return "dense"
    if writeable:
        reach = ordered.itemsize
        for extent, stride in zip(ordered.shape[::-1], ordered.strides[::-1], strict=True):
            if extent > 1 and abs(stride) < reach:
                return "overlapping"
            reach += (extent - 1) * abs(stride)
    unit_stride = ordered.shape[-1] == 1 or ordered.strides[-1] == ordered.itemsize
    return "rows" if unit_stride else "strided"


def _passed_array(ordered: np.ndarray, layout: Layout) -> np.ndarray:
    """NumPy leaves strides that never matter arbitrary; compiled code gets its layout's own."""
    shape = list(ordered.shape)
    strides = [step if n > 1 else 0 for n, step in zip(shape, ordered.strides, strict=True)]
    if layout == "dense":
        step = ordered.itemsize
        for axis in reversed(range(ordered.ndim)):
            strides[axis] = step
            step *= shape[axis]
    elif layout == "rows":
        strides[-1] = ordered.itemsize
    if ordered.dtype.kind == "c":
        return as_strided(ordered.real, [*shape, 2], [*strides, ordered.itemsize // 2])
    return ordered if tuple(strides) == ordered.strides else as_strided(ordered, shape, strides)


# --- Names and texts ---


def _is_constant(obj: Any) -> bool:
    if type(obj) is slice:
        bounds = (obj.start, obj.stop, obj.step)
        return all(bound is None or type(bound) is int for bound in bounds)
    return obj is None or obj is Ellipsis or type(obj) is str or type(obj) is range


def _class_name(cls: type) -> str:
    name = cls.__qualname__
    if cls.__module__ != "builtins":
        name = f"{cls.__module__}.{name}"
    # Code may rely on the order of fields, which changes when a notebook redefines the class.
    fields = getattr(cls, "_fields" if issubclass(cls, tuple) else "__dataclass_fields__", None)
    return f"{name}({', '.join(fields)})" if fields else name


def _known_name(obj: Any) -> str | None:
    cls = type(obj)
    if issubclass(cls, ModuleType):
        return f"module {obj.__name__}"
    if issubclass(cls, type):
        return _class_name(obj)
    if issubclass(cls, Enum):
        return f"{_class_name(cls)}.{obj._name_} = {obj._value_!r}"
    if issubclass(cls, np.dtype):
        return repr(obj)
    if cls is np.ufunc:
        # Other packages have ufuncs with the names of NumPy's.
        package = "numpy." if vars(np).get(obj.__name__) is obj else "ufunc "
        return f"{package}{obj.__name__}"
    if cls is BuiltinFunctionType:
        owner = obj.__self__
        if owner is None or isinstance(owner, ModuleType):
            return f"{obj.__module__}.{obj.__qualname__}"
        owner_name = _known_name(owner)
        return None if owner_name is None else f"{owner_name}.{obj.__name__}"
    if cls is _NUMPY_FUNCTION:
        return f"{obj.__module__}.{obj.__qualname__}"
    if cls is FunctionType and obj.__code__ is not EXACT_CALL:
        # Not `__module__`, which `functools.wraps` copies to a user's wrapper.
        home = str(obj.__globals__.get("__name__"))
        if home.partition(".")[0] in _KNOWN_PACKAGES and not home.startswith(_WRITTEN_WITH_JIT):
            return f"{obj.__module__}.{obj.__qualname__}"
    return None


def _constant_text(value: object) -> str:
    if isinstance(value, CodeType):
        return ascii((
            value.co_code, value.co_exceptiontable, _constant_text(value.co_consts),
            value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars,
            value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags,
            value.co_filename, value.co_qualname, value.co_firstlineno, value.co_linetable,
        ))  # fmt: skip
    if isinstance(value, tuple):
        return f"({','.join(map(_constant_text, value))})"
    if isinstance(value, frozenset):
        # Sorted, because the order of a set of strings differs between processes.
        return f"{{{','.join(sorted(map(_constant_text, value)))}}}"
    return hex(value) if type(value) is int else ascii(value)
