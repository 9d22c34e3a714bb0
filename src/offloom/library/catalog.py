"""Which library function stands for which of NumPy's or Python's."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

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
    "sorting",
    "scans",
    "histograms",
    "calculus",
    "nans",
    "fourier",
    "selections",
    "mapping",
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
    if name := name_in_scipy(original):
        return special().FUNCTIONS.get(name)  # type: ignore[no-any-return]
    return _IMPLEMENTATIONS.get(id(original))


def special() -> Any:
    """The module for `scipy.special`. It looks at SciPy's version, so it is loaded after SciPy."""
    return importlib.import_module(f"{__package__}.special")


def name_in_scipy(original: object) -> str | None:
    """If it is a function of `scipy.special`, which only the user ever imports."""
    name, module = getattr(original, "__name__", None), sys.modules.get("scipy.special")
    if not module or type(name) is not str or vars(np).get(name) is original:  # Both have `sinc`.
        return None
    return name if vars(module).get(name) is original else None


def owns(function: Any) -> bool:
    home = function.__globals__
    return bool(home.get("__package__") == __package__ or home.get("__name__") == "offloom.random")
