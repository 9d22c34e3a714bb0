"""Linking manifests into the tables that the support library follows on every call.

`native/tables.h` gives the layouts. Linking takes the objects of one call as witnesses of their
kinds, so that later calls can mostly be tested by comparing addresses.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import accumulate
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple, get_args

import numpy as np

from offloom.runtime import device_library, discovery
from offloom.runtime.conversions import arrays_if_of_kind, call_results
from offloom.runtime.programs import Program
from offloom.runtime.tracebacks import place_exception
from offloom.support import boundary as b
from offloom.support import settings
from offloom.support.kinds import MISSING, homes, phantom_type

(
    _IS_WITNESS, _EQUALS_WITNESS, _HAS_CODE, _HAS_TYPE, _HAS_LENGTH, _ASK_PYTHON,
    _PYTHON_INT, _PYTHON_FLOAT, _PYTHON_COMPLEX, _NUMPY_NUMBER, _NUMPY_ARRAY, _RESIDENT_ARRAY,
) = range(12)  # fmt: skip
_CONSTANT, _REACHED, _PYTHON_NUMBER, _NUMPY_SCALAR, _ARRAY, _TUPLE, _APPLY, _CHOICE = range(8)
_ROUTES, _LAYOUTS = get_args(b.Route), get_args(b.Layout)
_PYTHON_NUMBER_TESTS = {
    bool: _PYTHON_INT,
    int: _PYTHON_INT,
    float: _PYTHON_FLOAT,
    complex: _PYTHON_COMPLEX,
}


class Table(NamedTuple):
    words: np.ndarray
    referents: list[Any]
    """Keeps alive whatever the words point to, where the garbage collector can see it."""


class _Writer:
    def __init__(self) -> None:
        self._referents: list[Any] = []

    def refer(self, obj: object) -> int:
        self._referents.append(obj)
        return id(obj)

    def address(self, words: np.ndarray) -> int:
        self._referents.append(words)
        return int(words.__array_interface__["data"][0])

    def block(self, words: Iterable[Any]) -> int:
        return self.address(np.array(list(words), np.uint64))

    def table(self, words: Sequence[int]) -> Table:
        return Table(np.array(words, np.uint64), self._referents)


def link_version(
    program: Program,
    registers: Sequence[Any],
    device: str = "cpu",
    chooser: ContextVar[str] | None = None,
) -> Table:
    """`registers` are objects of the kinds that the program's steps expect.

    The version serves only calls in which `chooser` has the very value that it has now.
    """
    writer = _Writer()
    manifest = program.manifest
    passed = [slots for step in manifest.steps for slots in _passed_slots(step.kind)]
    place = list(accumulate((_passed_arrays(step.kind) for step in manifest.steps), initial=0))
    pairs = [(place[one], place[other], False) for one, other in manifest.disjoint]
    pairs += [(place[one], place[other], True) for one, other in program.overlaps]
    steps = (
        [*_route(writer, step, registers), *_test(writer, step, obj, number in manifest.written)]
        for number, (step, obj) in enumerate(zip(manifest.steps, registers, strict=True))
    )
    choice = None if chooser is None else chooser.get(None)
    main, out_slots = program.exports()
    return writer.table([
        main, sum(passed), out_slots, place[-1], settings.threads(),
        len(manifest.steps), writer.block(steps),
        len(pairs), writer.block(pairs),
        writer.block(_outcome(writer, outcome) for outcome in manifest.outcomes),
        *(0 if obj is None else writer.refer(obj) for obj in (chooser, choice)),
        *_device_words(writer, manifest, device),
    ])  # fmt: skip


def _device_words(writer: _Writer, manifest: b.Manifest, name: str) -> list[int]:
    device = discovery.find(name)
    if device is None and not homes(manifest):
        return [0, 0, 0, 0]
    placed = [device.handle, device.module(manifest.kernels).address] if device else [0, 0]
    return [device_library.load().hooks, *placed, writer.refer(phantom_type(name))]


def link_dispatch(
    function: FunctionType, versions: Sequence[Table], fallback: Callable[..., Any]
) -> Table:
    """The entry tries `versions` in order, and passes what they all refuse to `fallback`."""
    writer = _Writer()
    writer.refer(tuple(versions))
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return writer.table([
        writer.refer(function), writer.refer(code), writer.refer(fallback),
        code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
        code.co_posonlyargcount, code.co_argcount, len(names),
        writer.block(map(writer.refer, names)),
        len(versions), writer.block(writer.address(version.words) for version in versions),
    ])  # fmt: skip


def witnesses(program: Program, registers: Sequence[Any]) -> tuple[int, ...]:
    """Equal for two linked tables of one program, while both live, if they accept the same."""
    steps = zip(program.manifest.steps, registers, strict=True)
    return tuple(id(_witness(step.kind, obj)) for step, obj in steps)


# --- Steps ---


def _route(writer: _Writer, step: b.Step, registers: Sequence[Any]) -> list[int]:
    key: Any = sys.intern(step.key) if isinstance(step.key, str) else step.key
    words = [_ROUTES.index(step.route), max(step.source, 0)]
    if step.route == "global":
        source = registers[step.source]
        return [*words, *map(writer.refer, (key, source.__globals__, source.__builtins__))]
    return [*words, key if step.route in ("argument", "cell") else writer.refer(key), 0, 0]


def _witness(kind: b.Kind, obj: Any) -> Any:
    match kind:
        case b.FunctionKind():
            return obj.__code__
        case b.KnownKind() | b.MissingKind() if not _has_equals(obj):
            return obj
    return type(obj)


def _has_equals(obj: object) -> bool:
    """Whether another object of its kind may turn up at every call."""
    return isinstance(obj, np.dtype) or (
        isinstance(obj, BuiltinFunctionType) and not inspect.ismodule(obj.__self__)
    )


def _test(writer: _Writer, step: b.Step, obj: Any, written: bool) -> list[int]:
    def words(test: int, witness: object = MISSING, detail: int = 0) -> list[int]:
        return [test, writer.refer(type(obj)), writer.refer(witness), detail]

    def ask_python() -> int:
        return writer.refer(partial(arrays_if_of_kind, step.kind, step.fixed))

    match step.kind:
        case b.NumberKind(python=True):
            return words(_PYTHON_NUMBER_TESTS[type(obj)])
        case b.NumberKind(dtype):
            return words(_NUMPY_NUMBER, np.dtype(dtype))
        case b.ArrayKind(dtype, order, layout, writeable, device):
            home = discovery.find(device or "cpu")
            flags = [writeable, written, device is not None, home.handle if home else 0]
            kind = writer.block([len(order), _LAYOUTS.index(layout), *flags, *order])
            return words(_RESIDENT_ARRAY if device else _NUMPY_ARRAY, np.dtype(dtype), kind)
        case b.ListKind():
            return words(_ASK_PYTHON, detail=ask_python())
        case b.SequenceKind(_, length):
            return words(_HAS_LENGTH, detail=length)
        case b.FunctionKind():
            return words(_HAS_CODE, obj.__code__)
        case b.ConstantKind() if isinstance(obj, str | int | np.integer | np.bool_):
            return words(_EQUALS_WITNESS, obj)
        case b.ConstantKind():
            return words(_ASK_PYTHON, obj, ask_python())
        case b.ObjectKind() if isinstance(obj, slice | BuiltinFunctionType):
            # Other objects of these types have other kinds.
            return words(_ASK_PYTHON, detail=ask_python())
        case b.ObjectKind():
            return words(_HAS_TYPE)
    return words(_ASK_PYTHON, obj, ask_python()) if _has_equals(obj) else words(_IS_WITNESS, obj)


def _number_slots(dtype: str) -> int:
    return 2 if dtype.startswith("complex") else 1


def _array_slots(dtype: str, ndim: int) -> int:
    return 2 + 2 * (ndim + dtype.startswith("complex"))


def _passed_slots(kind: b.Kind) -> list[int]:
    """For each number or array that a step passes, how many slots it takes."""
    match kind:
        case b.NumberKind(dtype):
            return [_number_slots(dtype)]
        case b.ArrayKind(dtype, order):
            return [_array_slots(dtype, len(order))]
        case b.ListKind(elements, rows):
            dtypes = [element.dtype for element in elements] + ["uint8"] * (len(elements) > 1)
            return [_array_slots(dtype, 2 if rows else 1) for dtype in dtypes]
    return []


def _passed_arrays(kind: b.Kind) -> int:
    return 0 if isinstance(kind, b.NumberKind) else len(_passed_slots(kind))


# --- Outcomes ---


def _outcome(writer: _Writer, outcome: b.Outcome) -> list[int]:
    return [
        outcome.action in ("raise", "fail"),
        writer.block(_template(writer, outcome.template)),
        writer.refer(partial(place_exception, outcome)),
        writer.refer(partial(call_results, outcome.results)) if outcome.results else 0,
    ]


def _template(writer: _Writer, template: b.Template) -> list[int]:
    def whole(form: int, parts: Sequence[b.Template], names: tuple[str, ...] = ()) -> list[int]:
        linked = [_template(writer, part) for part in parts]
        slots = sum(part[1] for part in linked) + (form == _CHOICE)
        keywords = writer.refer(names) if names else 0
        return [form, slots, keywords, len(names), 0, 0, len(parts), writer.block(linked)]

    match template:
        case b.Constant(value):
            return [_CONSTANT, 0, writer.refer(value), 0, 0, 0, 0, 0]
        case b.Reached(register):
            return [_REACHED, 0, 0, register, 0, 0, 0, 0]
        case b.Number(b.NumberKind(dtype, python)):
            form = _PYTHON_NUMBER if python else _NUMPY_SCALAR
            return [form, _number_slots(dtype), writer.refer(np.dtype(dtype)), 0, 0, 0, 0, 0]
        case b.Array(dtype, ndim, writeable, resident):
            slots = _array_slots(dtype, ndim)
            return [_ARRAY, slots, writer.refer(np.dtype(dtype)), ndim, writeable, resident, 0, 0]
        case b.Tuple(items):
            return whole(_TUPLE, items)
        case b.Apply(function, arguments, keywords):
            return whole(_APPLY, (function, *arguments), keywords)
        case b.Choice(options):
            return whole(_CHOICE, options)
    raise TypeError(f"not a template: {template!r}")
