"""What the form of a float expression says of its sign. Any of them may also be NaN."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from offloom.ir.nodes import Const, Expr, Op

_DEEPEST = 12


class Signs:
    def __init__(self, definitions: Mapping[Any, Expr]) -> None:
        self.definitions = definitions

    def is_never_negative(self, value: Expr, depth: int = _DEEPEST) -> bool:
        """Nor is it -0.0."""
        match self.definitions.get(value, value) if depth else None:
            case Const(number):
                return repr(number)[0] != "-"
            case Op("abs" | "hypot" | "exp", _, type):
                return type.is_float
            case Op("mul", (left, right), type) if left == right:
                return type.is_float
            case Op("cast" | "sqrt" | "add" | "mul" | "div", args, type) if type.is_float:
                return all(self.is_never_negative(arg, depth - 1) for arg in args)
        return False

    def is_never_zero(self, value: Expr, depth: int = _DEEPEST) -> bool:
        """Since it is positive."""
        match self.definitions.get(value, value) if depth else None:
            case Const(number):
                return number > 0
            case Op("sqrt" | "add", args, type) if type.is_float:
                return self.is_never_negative(value, depth) and any(
                    self.is_never_zero(arg, depth - 1) for arg in args
                )
        return False
