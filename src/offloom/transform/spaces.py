"""Move arrays of constant shape to another address space."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offloom.analysis.aliasing import bindings
from offloom.ir import make
from offloom.ir.nodes import Alloc, ArrayVar, Body, Let, Variable
from offloom.ir.traverse import allocations, substitute, walk
from offloom.ir.types import Space


def constant_size(let: Let) -> int | None:
    """Of an allocation, in bytes."""
    assert isinstance(let.value, Alloc) and isinstance(let.variable, ArrayVar)
    count = make.integer_of(make.product(let.value.shape))
    return None if count is None else count * let.variable.type.element.bits // 8


def with_spaces(body: Body, spaces: Mapping[Variable, Space]) -> Body:
    """Their views follow them."""
    moved: dict[Any, ArrayVar] = {}
    for array, let in allocations(walk(body)).items():
        if array in spaces:
            assert isinstance(array, ArrayVar) and isinstance(let.value, Alloc)
            type = make.dense_type(array.type.element, let.value.shape, spaces[array])
            moved[array] = ArrayVar(
                array.name, replace(type, padded=array.type.padded), array.mutable
            )
    for stmt in walk(body):
        for view, sources in bindings(stmt):
            if sources and sources[0] in moved and view not in moved:
                type = replace(view.type, space=moved[sources[0]].type.space)
                moved[view] = ArrayVar(view.name, type, view.mutable)
    return substitute(body, moved)
