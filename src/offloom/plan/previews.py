"""For `explain`: the values that simple expressions would have in a call, found with NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offloom.analysis.aliasing import written_in
from offloom.ir import make
from offloom.ir.nodes import Const, Expr, Extent, Function, Let, Load, Op, Var, Variable
from offloom.ir.traverse import walk
from offloom.transform.ragged import Ragged

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
    "select": np.where,
}


def value_for(expr: Expr, values: Mapping[Any, Any] | None = None) -> Any:
    """`values` has arrays, numbers or further expressions. A `LookupError` if it lacks any."""
    given = values or {}

    def visit(node: Expr) -> Any:
        match node:
            case Const(value):
                return value
            case Var():
                return visit(found) if isinstance(found := given[node], Expr) else found
            case Extent(array, axis):
                return given[array].shape[axis]
            case Load(array, indices):
                return given[array][tuple(map(visit, indices))]
            case Op("cast", (value,), type):
                return np.asarray(visit(value)).astype(type.label.replace("index", "int64"))
            case Op(name, args):
                return _OPERATORS[name](*map(visit, args))
        raise LookupError(node)

    return visit(expr)


def row_lengths(rows: Ragged, function: Function, arguments: Mapping[Variable, Any]) -> Any:
    """None unless they follow from the arguments alone."""
    loop, inner, written = rows.loop, rows.inner[0], written_in(function.body)
    lets = (s for s in walk((*function.body, loop)) if isinstance(s, Let))
    values: dict[Any, Any] = {
        let.variable: let.value
        for let in lets
        if isinstance(let.value, Expr) and not let.variable.mutable
    }
    values |= {name: value for name, value in arguments.items() if name not in written}
    try:
        values[loop.index] = np.arange(value_for(loop.start, values), value_for(loop.stop, values))
        return value_for(make.trips(inner.start, inner.stop), values)
    except LookupError:
        return None
