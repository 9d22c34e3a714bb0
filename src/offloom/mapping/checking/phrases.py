"""How findings name what they are about."""

from __future__ import annotations

from offloom.frontend.c import syntax as c
from offloom.frontend.c.sources import Location
from offloom.mapping.moves import Move
from offloom.mapping.trace import Mapped
from offloom.profiling.report import Finding, Kind


def finding(kind: Kind, name: str, where: Location, message: str, fix: str) -> Finding:
    return Finding(kind, name, where.span.file, where.span.line, message, fix)


def _operand(move: Move) -> c.Operand | None:
    return move.source.operand if isinstance(move.source, Mapped) else None


def name_of(move: Move) -> str:
    """The bare name that the directive has for it."""
    expr = operand.first if (operand := _operand(move)) else None
    while isinstance(expr, c.Index | c.Unary):
        expr = expr.base if isinstance(expr, c.Index) else expr.operand
    if isinstance(expr, c.Name | c.Member):
        return expr.variable.name if isinstance(expr, c.Name) else expr.field.name
    return move.name or move.storage.name


def text_of(move: Move) -> str:
    if not (operand := _operand(move)):
        return name_of(move)
    return " ".join(operand.item.text.encode("latin-1").decode(errors="replace").split())
