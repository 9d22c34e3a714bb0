"""Parse a preprocessed OKL file, and describe its kernels."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from offloom.frontend.c.commands import Command
from offloom.frontend.c.program import Program
from offloom.frontend.c.regions.values import number_type, parts_of
from offloom.frontend.c.sources import Source
from offloom.frontend.c.syntax import Function, Type, Variable
from offloom.frontend.okl.attributes import Attribute, without_attributes
from offloom.frontend.okl.prelude import prelude
from offloom.support.diagnostics import CompileError
from offloom.support.okl import Parameter, Signature
from offloom.support.span import Span

_FOLDER = os.path.dirname(os.path.realpath(__file__))
_TEXT, _PRELUDE = (os.path.join(_FOLDER, name) for name in ("kernels.ii", "prelude.h"))
"""Neither is on disk."""


class OklFile(NamedTuple):
    source: Source
    attributes: dict[int, list[Attribute]]
    kernels: dict[str, Function]


@lru_cache(maxsize=8)
def read(text: bytes) -> OklFile:
    linecache.checkcache()
    plain = without_attributes(Source(_TEXT, "<string>", text))
    texts = {_TEXT: plain.text, _PRELUDE: prelude(plain.text.decode("latin-1")).encode()}
    flags = ("-std=c++17", "-fsigned-char", "-include", _PRELUDE)
    program = Program([Command(_TEXT, "<string>", flags)], texts)
    kernels: dict[str, Function] = {}
    for function in (own for own in program.functions() if own.name in plain.kernels):
        assert function.definition is not None
        if kernels.setdefault(function.name, function) is not function:
            span = function.definition.body.location.span
            raise CompileError(
                f"the kernel `{function}` shares its name with another function", span
            )
    return OklFile(program.parser.sources[_TEXT], plain.attributes, kernels)


def signatures(text: bytes) -> tuple[Signature, ...]:
    return tuple(map(_signature, read(text).kernels.values()))


def _signature(kernel: Function) -> Signature:
    assert kernel.definition is not None
    span = kernel.definition.body.location.span
    if kernel.result.kind != "void":
        raise CompileError(f"the kernel `{kernel}` must return void", span)
    parameters = tuple(_parameter(own, span) for own in kernel.definition.parameters)
    return Signature(kernel.name, parameters, span.file, span.line)


def _parameter(variable: Variable, span: Span) -> Parameter:
    type = variable.type.target if variable.type.kind == "reference" else variable.type
    is_pointer = type.kind == "pointer"
    held = type.target if is_pointer else type
    if held.kind == "void":
        return Parameter(variable.name, type.spelling, None, True)
    dtypes = {_dtype(part) for part in parts_of(held)}
    if len(dtypes) != 1 or None in dtypes:
        raise CompileError(
            f"no array or number can stand for `{variable}`, which is a `{type}`",
            span,
            "It must be or point to numbers, or a struct whose fields all have one number type.",
        )
    count = len(list(numbers_in(held))) if held.record and not is_pointer else 0
    is_padded = is_pointer and re.fullmatch(
        r"(const )?u?(char|short|int|long|float|double)3", held.spelling
    )
    return Parameter(variable.name, type.spelling, dtypes.pop(), is_pointer, count, bool(is_padded))


def _dtype(type: Type) -> str | None:
    number = number_type(type)
    return "bool" if type.is_bool else number.label if number else None


def numbers_in(type: Type, start: int = 0) -> Iterator[tuple[int, Type]]:
    """The offset and the type of each."""
    if type.record:
        for field in type.record.layout.fields:
            yield from numbers_in(field.type, start + field.offset)
    elif type.kind == "array":
        for offset in range(0, type.size, type.target.size):
            yield from numbers_in(type.target, start + offset)
    else:
        yield start, type
