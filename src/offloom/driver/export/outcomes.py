"""How an exported function ends: its results, and a code for each error."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from offloom.frontend.python.values import is_complex
from offloom.support import objects
from offloom.support.boundary import (
    Apply,
    Array,
    Choice,
    Constant,
    Number,
    Outcome,
    Reached,
    Template,
    Tuple,
)
from offloom.support.diagnostics import CompileError, DeviceError


class ArgumentError(Exception):
    """Only C can pass such arguments."""


KINDS: dict[str, type[BaseException]] = {
    "INDEX": IndexError,
    "VALUE": ValueError,
    "ZERO_DIVISION": ZeroDivisionError,
    "OVERFLOW": OverflowError,
    "MEMORY": MemoryError,
    "TYPE": TypeError,
    "ASSERTION": AssertionError,
    "RECURSION": RecursionError,
    "ARGUMENT": ArgumentError,
    "DEVICE": DeviceError,
    "OTHER": BaseException,
}
"""Numbered from 1, in the low byte of a code. Programs are built against the numbers."""


class Errors:
    def __init__(self) -> None:
        self.messages = {"no error": 0}

    def code(self, error: type[BaseException], message: str) -> int:
        kind = next(n for n, cls in enumerate(KINDS.values(), 1) if issubclass(error, cls))
        text = f"{error.__name__}: {message}"
        return kind + 256 * self.messages.setdefault(text, len(self.messages))

    def of(self, outcome: Outcome, reached: Sequence[Any]) -> int:
        def known(template: Template) -> Any:
            if isinstance(template, Reached):
                return reached[template.register]
            return template.value if isinstance(template, Constant) else None

        template, span = outcome.template, outcome.span
        while isinstance(template, Apply) and known(template.function) in (
            objects.with_cause,
            objects.after_changes,
        ):
            template = template.arguments[0]
        error, arguments = (
            (known(template.function), template.arguments)
            if isinstance(template, Apply)
            else (type(known(template)), ())
        )
        text = known(arguments[0]) if arguments else None
        match arguments:
            case (Apply(Constant(str.format), (Constant(str(pattern)), *_)),) if (
                outcome.action == "fail"
            ):
                text = pattern.replace("{}", "?")
        is_class = isinstance(error, type) and issubclass(error, BaseException)
        message = text if isinstance(text, str) else span.text.strip()
        place = f"{PurePath(span.file).name}:{span.line}"
        return self.code(error if is_class else Exception, f"{message} ({place})")


class Result(NamedTuple):
    dtype: str
    ndim: int | None
    """None for a number."""


class Leaf(NamedTuple):
    """One of the things that a result may be."""

    result: Result
    slot: int
    conditions: tuple[str, ...]


def leaves_of(outcome: Outcome) -> list[list[Leaf]]:
    """For each result. Tuples are flattened, and a list of numbers is an array."""
    slots = count()

    def leaf(result: Result, size: int, conditions: tuple[str, ...]) -> list[Leaf]:
        first, *_ = (next(slots) for _ in range(size))
        return [Leaf(result, first, conditions)]

    def visit(template: Template, conditions: tuple[str, ...]) -> Iterator[list[Leaf]]:
        match template:
            case Constant(None):
                pass
            case Number(kind):
                yield leaf(Result(kind.dtype, None), 1 + is_complex(kind.dtype), conditions)
            case Array(dtype, ndim):
                yield leaf(Result(dtype, ndim), 2 + 2 * (ndim + is_complex(dtype)), conditions)
            case Apply(Constant(objects.list_from_columns), (_, column)):
                yield from visit(column, conditions)
            case Apply(Constant(objects.after_changes)):
                raise CompileError(
                    "an exported function cannot change a list or an object's field",
                    outcome.span,
                    "Keep the value in an array, or return it.",
                )
            case Tuple(parts) | Apply(Constant(type()) | Reached(), parts, ()) if _is_sequence(
                template
            ):
                for part in parts:
                    yield from visit(part, conditions)
            case Choice(options):
                slot = next(slots)
                chosen = ((*conditions, f"out[{slot}].i == {n}") for n in range(len(options)))
                found = [list(visit(*pair)) for pair in zip(options, chosen, strict=True)]
                if len({len(own) for own in found}) > 1:
                    raise _differing(outcome)
                yield from (
                    [leaf for own in same for leaf in own] for same in zip(*found, strict=True)
                )
            case _:
                raise CompileError(
                    "an exported function cannot return this",
                    outcome.span,
                    "Return numbers, arrays, lists of numbers of one type, or tuples of these.",
                )

    return list(visit(outcome.template, ()))


def _is_sequence(template: Template) -> bool:
    """A class that is reached is a named tuple's."""
    match template:
        case Apply(Constant(type() as cls)):
            return issubclass(cls, tuple | list)
    return True


def common_results(returns: Sequence[Outcome]) -> list[Result]:
    """What suits every `return`. Numbers of several types take one that holds them all."""
    results: list[Result] | None = None
    for outcome in returns:
        found = leaves_of(outcome)
        results = [own[0].result for own in found] if results is None else results
        if len(found) != len(results):
            raise _differing(outcome)
        for at, leaves in enumerate(found):
            for leaf in leaves:
                if leaf.result.ndim is None and results[at].ndim is None:
                    dtype = np.result_type(leaf.result.dtype, results[at].dtype)
                    results[at] = Result(dtype.name, None)
                elif leaf.result != results[at]:
                    raise _differing(outcome)
    return results or []


def _differing(outcome: Outcome) -> CompileError:
    return CompileError(
        "this may return other things than another path does, and a C function has one signature",
        outcome.span,
        "Return the same number of values on every path, and arrays of one dtype and rank.",
    )
