"""Which library function stands for which of NumPy's or Python's."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_MODULES = (
    "sequences",
    "statistics",
    "products",
    "creation",
    "shapes",
    "elementwise",
    "arithmetic",
    "grids",
    "repetition",
    "updates",
    "ordering",
    "histograms",
    "calculus",
    "nans",
    "fourier",
)
_IMPLEMENTATIONS: dict[int, Callable[..., Any]] = {}


def implements(*originals: object) -> Callable[[F], F]:
    def register(function: F) -> F:
        _IMPLEMENTATIONS.update(dict.fromkeys(map(id, originals), function))
        return function

    return register


@cache
def _load() -> None:
    for name in _MODULES:
        importlib.import_module(f"{__package__}.{name}")


def implementation_of(original: object) -> Callable[..., Any] | None:
    _load()
    return _IMPLEMENTATIONS.get(id(original))


def owns(function: Any) -> bool:
    return bool(function.__globals__.get("__package__") == __package__)
