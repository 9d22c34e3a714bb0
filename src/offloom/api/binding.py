"""Binding a call's arguments to a function's parameters, with Python's own errors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any


def bind(
    function: FunctionType, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[Any, ...]:
    """The parameters' values in the order of `co_varnames`."""
    binder = FunctionType(_binder_code(function.__code__), {}, argdefs=function.__defaults__)
    binder.__kwdefaults__ = function.__kwdefaults__
    binder.__qualname__ = function.__qualname__
    try:
        values: tuple[Any, ...] = binder(*args, **kwargs)
    except TypeError as error:
        raise error.with_traceback(None) from None
    return values


def is_variadic(code: CodeType) -> bool:
    return bool(code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS))


@functools.lru_cache(maxsize=256)
def _binder_code(code: CodeType) -> CodeType:
    """The code of a function that has the same parameters and returns them."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keyword_only = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [next(names)] if code.co_flags & inspect.CO_VARARGS else []
    named_rest = [next(names)] if code.co_flags & inspect.CO_VARKEYWORDS else []

    parameters = list(positional)
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    if rest or keyword_only:
        parameters += ["*" + "".join(rest), *keyword_only]
    parameters += [f"**{name}" for name in named_rest]
    values = "".join(f"{name}, " for name in (*positional, *keyword_only, *rest, *named_rest))
    binder: FunctionType = eval(f"lambda {', '.join(parameters)}: ({values})", {})
    return binder.__code__
