"""Turn a product and the sum that takes it into one fused multiply-add."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from offloom.ir import make
from offloom.ir.nodes import Loop, Op, Stmt
from offloom.ir.traverse import rewrite_body

S = TypeVar("S", bound=Stmt)


def fuse_sums(stmt: S) -> S | Loop:
    """In a loop's reductions, where the promise allows it."""
    if not isinstance(stmt, Loop):
        return stmt
    sums = {target for target, operator in stmt.reductions if operator == "add"}

    def rule(node: Any) -> Any:
        is_update = type(node) is Op and not sums.isdisjoint(node.args)
        return make.fused(node) if is_update else node

    return replace(stmt, body=rewrite_body(stmt.body, rule)) if sums else stmt
