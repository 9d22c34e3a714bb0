"""Judge a compiled function against the undecorated one, by the terms of the promise.

Each side runs on its own copy of the arguments. Globals and closure values are not copied, so a
function that writes to them needs a test of its own.
"""

import contextlib
import copy
import dataclasses
import inspect
import io
import linecache
import traceback
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

import offloom as ol

Errors = type[Exception] | tuple[type[Exception], ...]

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_MARGIN = 64
_FILLER = 0xA5


class Tolerance(NamedTuple):
    """The allowed differences that a test invokes. By default there are none."""

    ulps: float = 0
    """For `exp`, `**` and the like. A complex number's ULP is that of its magnitude."""
    rtol: float = 0
    """For reordered reductions; relative to the largest finite magnitude in the same array."""
    general_type: bool = False
    """A scalar's type depends on run-time values, so only its value is compared."""


EXACT = Tolerance()


class Agreement:
    """Asserts that functions do the same when compiled for one device."""

    def __init__(self, device: str, **options: bool) -> None:
        self.device = device
        self.options = options
        self._compiled: dict[Callable, Callable] = {}

    def __call__(
        self,
        function: Callable,
        *arguments: Any,
        keywords: dict[str, Any] | None = None,
        raises: Errors = (),
        **tolerance: Any,
    ) -> Any:
        """Compare one call, which must raise `raises` if that is given.

        Returns the compiled function's result or exception.
        """
        __tracebackhide__ = True
        actual = self._compare(function, arguments, keywords or {}, raises, Tolerance(**tolerance))
        assert actual.error or not raises, f"neither side raises {raises}"
        return actual.error or actual.result

    def on_each(
        self,
        function: Callable,
        argument_sets: Iterable[tuple],
        may_raise: Errors = (),
        **tolerance: Any,
    ) -> None:
        """Compare many calls of one compiled function."""
        __tracebackhide__ = True
        argument_sets = list(argument_sets)
        assert argument_sets, "there is nothing to compare"
        for arguments in argument_sets:
            self._compare(function, arguments, {}, may_raise, Tolerance(**tolerance))

    def or_stops(self, function: Callable, *arguments: Any, **tolerance: Any) -> None:
        """Accept the same behaviour, or an error that names a line in the function's file."""
        __tracebackhide__ = True
        expected = run(function, arguments)
        actual = run(self.compiled(function), arguments)
        if f"{Path(function.__code__.co_filename).name}:" not in str(actual.error):
            assert_same_run(actual, expected, Tolerance(**tolerance))

    def with_options(self, **options: bool) -> "Agreement":
        return Agreement(self.device, **options)

    def compiled(self, function: Callable) -> Callable:
        if function not in self._compiled:
            self._compiled[function] = ol.jit(device=self.device, **self.options)(function)
        return self._compiled[function]

    def _compare(
        self,
        function: Callable,
        arguments: tuple,
        keywords: dict[str, Any],
        may_raise: Errors,
        tolerance: Tolerance,
    ) -> "Run":
        __tracebackhide__ = True
        try:
            expected = run(function, arguments, keywords)
            # Otherwise a mistake in a test would pass, because both sides fail alike.
            if expected.error and not isinstance(expected.error, may_raise):
                raise AssertionError("the undecorated function raises") from expected.error
            actual = run(self.compiled(function), arguments, keywords)
            assert_same_run(actual, expected, tolerance)
        except Exception as failure:
            with np.printoptions(threshold=24):
                failure.add_note(f"calling {function.__name__} on {arguments!r} {keywords or ''}")
            raise
        return actual


# --- Running a function on copies ---


class Run(NamedTuple):
    """All that can be observed of one call."""

    arguments: tuple[tuple, dict[str, Any]]
    result: Any
    error: Exception | None
    printed: str
    wrote_outside: bool


class _Block(NamedTuple):
    """Memory that holds copies of overlapping arrays, with a margin on either side."""

    memory: np.ndarray
    original: np.ndarray
    writeable: np.ndarray

    def was_written_outside(self) -> bool:
        return bool(np.any((self.memory != self.original) & ~self.writeable))


def run(function: Callable, arguments: tuple, keywords: dict[str, Any] | None = None) -> Run:
    (arguments, keywords), blocks = _copy((arguments, keywords or {}))
    result = error = None
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            result = function(*arguments, **keywords)
        except Exception as raised:
            error = raised
    wrote_outside = any(block.was_written_outside() for block in blocks)
    return Run((arguments, keywords), result, error, output.getvalue(), wrote_outside)


def independent_copy(value: Any) -> Any:
    """A deep copy whose arrays keep their strides, alignment, overlap and read-only flags."""
    return _copy(value)[0]


def _copy(value: Any) -> tuple[Any, list[_Block]]:
    parts = {id(part): part for _, part in _walk(value, "")}
    copies = {key: part for key, part in parts.items() if _is_shared(part)}
    arrays = [part for part in parts.values() if type(part) is np.ndarray]
    blocks = [_copy_block(group, copies) for group in _overlapping_groups(arrays)]
    return copy.deepcopy(value, copies), blocks


def _is_shared(value: Any) -> bool:
    return isinstance(value, types.ModuleType) or hasattr(value, "py_func")


def _bounds(array: np.ndarray) -> tuple[int, int]:
    return byte_bounds(array) if array.size else (array.ctypes.data, array.ctypes.data)


def _overlapping_groups(arrays: list[np.ndarray]) -> list[list[np.ndarray]]:
    groups: list[list[np.ndarray]] = []
    end = 0
    for array in sorted(arrays, key=_bounds):
        low, high = _bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups


def _copy_block(arrays: list[np.ndarray], copies: dict[int, Any]) -> _Block:
    start = min(_bounds(array)[0] for array in arrays) // _MARGIN * _MARGIN - _MARGIN
    size = max(_bounds(array)[1] for array in arrays) + _MARGIN - start
    unaligned = np.full(size + _MARGIN, _FILLER, np.uint8)
    memory = unaligned[-unaligned.ctypes.data % _MARGIN :][:size]
    writeable = np.zeros(size, bool)
    for array in arrays:
        offset = array.ctypes.data - start
        duplicate = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
        duplicate[...] = array
        duplicate.flags.writeable = array.flags.writeable
        copies[id(array)] = duplicate
        if array.flags.writeable:
            shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
            np.ndarray(shape, bool, writeable, offset, strides)[...] = True
    return _Block(memory, memory.copy(), writeable)


def _children(value: Any) -> dict[str, Any] | None:
    """The parts of a container or plain object, by the suffix that reaches each."""
    if isinstance(value, tuple | list):
        return {f"[{position}]": item for position, item in enumerate(value)}
    if isinstance(value, dict):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, type | np.ndarray) or inspect.isroutine(value) or _is_shared(value):
        return None
    if dataclasses.is_dataclass(value):
        return {f".{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "__dict__") and not isinstance(value, np.ufunc):
        return {f".{name}": item for name, item in vars(value).items()}
    return None


def _walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    yield path, value
    for suffix, child in (_children(value) or {}).items():
        yield from _walk(child, path + suffix)


# --- Comparing two runs ---


def assert_same_run(actual: Run, expected: Run, tolerance: Tolerance = EXACT) -> None:
    __tracebackhide__ = True
    assert not actual.wrote_outside, "memory outside the writeable arguments was written"
    if expected.error:
        _assert_same_error(actual.error, expected.error)
        return
    if actual.error:
        raise actual.error
    assert_same(actual.result, expected.result, tolerance)
    assert_same(actual.arguments[0], expected.arguments[0], tolerance, "arguments")
    assert_same(actual.arguments[1], expected.arguments[1], tolerance, "keywords")
    assert actual.printed == expected.printed, (
        f"printed {actual.printed!r}, not {expected.printed!r}"
    )
    _assert_same_sharing(actual, expected)


def _assert_same_error(actual: Exception | None, expected: Exception) -> None:
    __tracebackhide__ = True
    if not isinstance(actual, _public_class(expected)):
        raise AssertionError(f"raised {actual!r}, not {expected!r}") from actual
    # Only messages that the user wrote are promised, not those of Python and NumPy.
    frames = traceback.extract_tb(expected.__traceback__)
    in_users_file = frames[-1].filename == frames[min(1, len(frames) - 1)].filename != __file__
    if in_users_file and (frames[-1].line or "").startswith(("raise ", "assert ")):
        assert type(actual) is type(expected), f"raised {actual!r}, not {expected!r}"
        assert_same(actual.args, expected.args, path="error.args")


def _public_class(error: Exception) -> type[Exception]:
    """The class that a user would catch: `TypeError` for NumPy's `_UFuncOutputCastingError`."""
    return next(cls for cls in type(error).__mro__ if not cls.__module__.startswith("numpy._core"))


def assert_same(
    actual: Any, expected: Any, tolerance: Tolerance = EXACT, path: str = "result"
) -> None:
    """Assert equal types, dtypes, shapes and bits. All NaNs count as one value."""
    __tracebackhide__ = True
    if tolerance.general_type and isinstance(actual, _NUMBERS) and isinstance(expected, _NUMBERS):
        if isinstance(expected, int | np.integer):
            assert np.asarray(actual).item() == int(expected), f"{path} is {actual}, not {expected}"
        common = np.result_type(np.asarray(actual), np.asarray(expected))
        _assert_same_array(np.array(actual, common), np.array(expected, common), tolerance, path)
        return
    assert _class_of(actual) == _class_of(expected), (
        f"{path} is the {type(actual)} {actual!r}, not the {type(expected)} {expected!r}"
    )
    if isinstance(expected, np.ndarray | np.inexact | float | complex):
        _assert_same_array(np.asarray(actual), np.asarray(expected), tolerance, path)
    elif (children := _children(expected)) is not None:
        found = _children(actual)
        assert found.keys() == children.keys(), f"{path} is {actual!r}, not {expected!r}"
        for suffix, child in children.items():
            assert_same(found[suffix], child, tolerance, path + suffix)
    else:
        assert actual == expected, f"{path} is {actual!r}, not {expected!r}"


def _class_of(value: Any) -> type | str:
    # `np.longlong` and `np.int64` are two classes with one dtype.
    return f"numpy {value.dtype}" if isinstance(value, np.integer) else type(value)


def _assert_same_array(
    actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance, path: str
) -> None:
    __tracebackhide__ = True
    assert actual.dtype == expected.dtype, f"{path} has dtype {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{path} has shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "fc":
        same = _close(actual, expected, tolerance)
    else:
        same = actual == expected
    if not same.all():
        index = tuple(int(i) for i in np.argwhere(~same)[0])
        raise AssertionError(
            f"{path}{list(index) or ''} is {actual[index]!r}, not {expected[index]!r}"
            f" ({np.count_nonzero(~same)} of {same.size} elements differ)"
        )


@np.errstate(all="ignore")
def _close(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    same = _identical(actual.real, expected.real) & _identical(actual.imag, expected.imag)
    if not (tolerance.ulps or tolerance.rtol):
        return same
    magnitude = np.asarray(np.abs(expected))
    finite = np.isfinite(magnitude)
    largest = np.max(magnitude, where=finite, initial=0)
    ulp = np.spacing(np.minimum(magnitude, np.finfo(magnitude.dtype).max / 1.5))
    near = np.abs(actual - expected) <= tolerance.ulps * ulp + tolerance.rtol * largest
    opposite_zeros = (actual == 0) & (expected == 0) & (expected.dtype.kind == "f")
    return same | (near & finite & ~opposite_zeros)


def _identical(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    equal = (first == second) & (np.signbit(first) == np.signbit(second))
    return equal | (np.isnan(first) & np.isnan(second))


def _assert_same_sharing(actual: Run, expected: Run) -> None:
    __tracebackhide__ = True
    found, wanted = _mutable_parts(actual), _mutable_parts(expected)
    paths = list(wanted)
    for position, path in enumerate(paths):
        if isinstance(wanted[path], np.ndarray):
            writeable = wanted[path].flags.writeable
            assert found[path].flags.writeable == writeable, f"{path} must have {writeable=}"
        for other in paths[:position]:
            if wanted[path] is wanted[other]:
                assert found[path] is found[other], f"{path} is not the same object as {other}"
            offsets = _shared_offsets(wanted[path], wanted[other])
            assert _shared_offsets(found[path], found[other]) == offsets, (
                f"{path} must share no memory with {other}"
                if offsets is None
                else f"{path} must be the same view of {other} as undecorated"
            )


def _mutable_parts(call: Run) -> dict[str, Any]:
    parts = [
        *_walk(call.arguments[0], "arguments"),
        *_walk(tuple(call.arguments[1].values()), "keywords"),
        *_walk(call.result, "result"),
    ]
    return {
        path: part
        for path, part in parts
        if isinstance(part, np.ndarray)
        or (_children(part) is not None and not isinstance(part, tuple))
    }


def _shared_offsets(view: Any, other: Any) -> tuple[int, ...] | None:
    """Where `view` starts relative to `other`, and its strides, if the two share memory."""
    if not (isinstance(view, np.ndarray) and isinstance(other, np.ndarray)):
        return None
    if not np.shares_memory(view, other):
        return None
    strides = (step for step, extent in zip(view.strides, view.shape, strict=True) if extent > 1)
    return (view.ctypes.data - other.ctypes.data, *strides)


# --- Places in the source ---


def line_of(function: Callable, text: str) -> int:
    """The number of the one line of `function` that contains `text`."""
    lines, first = inspect.getsourcelines(function)
    (number,) = (first + offset for offset, line in enumerate(lines) if text in line)
    return number


def assert_names_line(error: BaseException, function: Callable, text: str) -> None:
    """Assert that the message has `file:line` for the line of `function` that contains `text`."""
    __tracebackhide__ = True
    file, line = function.__code__.co_filename, line_of(function, text)
    message = "\n".join([str(error), *getattr(error, "__notes__", [])])
    place = f"{Path(file).name}:{line}"
    _, found, rest = message.partition(place)
    assert found and not rest[:1].isdigit(), (
        f"{message!r} does not name {place}: {linecache.getline(file, line).strip()}"
    )
