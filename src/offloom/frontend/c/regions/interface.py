"""What the translation of a region is given, and what it gives."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from offloom.frontend.c.regions.values import Root
from offloom.frontend.c.syntax import Variable
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Body, Var
from offloom.ir.teams import Teamwork
from offloom.ir.types import I64, INDEX, ScalarType
from offloom.support.span import Span


class Outcome(NamedTuple):
    """What the host does for a region."""

    kind: Literal["fault", "exit", "call"]
    text: str
    """A fault's message, or the name of the function that is called."""
    arguments: tuple[str | ScalarType, ...] = ()
    """Each is C, or the type of the next value."""


@dataclass
class Surroundings:
    """What is known of the whole program."""

    threadprivate: Set[Variable]
    mapped: Set[Variable]
    """The scalars that data directives name, so that the device may have another value."""
    outcomes: dict[Outcome, int] = field(default_factory=dict)

    def number(self, outcome: Outcome) -> int:
        return self.outcomes.setdefault(outcome, len(self.outcomes))

    def fault(self, span: Span, message: str, error: type[Exception] = MemoryError) -> int:
        """`error` is what it is to Python, where that is the host."""
        return self.number(Outcome("fault", f"{span}: {message}"))


def flat_array(name: str, element: ScalarType) -> ArrayVar:
    return ArrayVar(name, make.dense_type(element, [make.ONE]))


class Length(NamedTuple):
    """Of the variable-length array that `variable` is after so many stars."""

    variable: Variable
    stars: int
    unit: int
    """The size of an element, or zero if that is such an array too."""


@dataclass
class Region:
    span: Span
    is_target: bool
    body: Body = ()
    teamwork: Teamwork = field(default_factory=Teamwork)
    numbers: dict[Variable, Var] = field(default_factory=dict)
    """The host's scalars that it only reads."""
    fixed: list[Variable] = field(default_factory=list)
    """Those, and the pointers that are like them."""
    lengths: dict[Length, Var] = field(default_factory=dict)
    roots: dict[tuple[Variable, tuple[int, ...]], Root] = field(default_factory=dict)
    heaps: dict[ScalarType, ArrayVar] = field(default_factory=dict)
    """All blocks that pointers lead to, as one array for each type."""
    blocks: ArrayVar = field(default_factory=lambda: flat_array("blocks", I64))
    """Four numbers for each block, of which the first two are its address and its size."""
    places: ArrayVar = field(default_factory=lambda: flat_array("places", I64))
    """Every fourth is where a block starts in the `heaps`, in bytes, on the side that reads it."""
    host_threads: Var = field(default_factory=lambda: Var("threads", INDEX))
    one: Var = field(default_factory=lambda: Var("one", INDEX))
    """So that no pass takes a loop of one iteration for no loop."""
    stores_pointers: bool = False
    has_unions: bool = False
