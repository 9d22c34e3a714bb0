"""The table of built-in and NumPy functions that the front end translates itself.

A handler takes the context and then the function's own arguments, as values, under their own names.
Functions that can be written in terms of others belong in `offloom.library` instead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from offloom.frontend.python.values import Value

F = TypeVar("F", bound=Callable[..., Value])


class Handler(NamedTuple):
    translate: Callable[..., Value]
    takes_mixtures: bool
    """Otherwise it is called once for each case of its arguments."""


HANDLERS: dict[int, Handler] = {}
"""By the `id` of the function, which may be unhashable."""


def handles(*functions: object, mixtures: bool = False) -> Callable[[F], F]:
    def register(translate: F) -> F:
        HANDLERS.update({id(function): Handler(translate, mixtures) for function in functions})
        return translate

    return register
