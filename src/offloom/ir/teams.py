"""What a front end says of code that is written for a team of threads.

The code is a `Loop` over the threads, whose body may hold `Barrier`s. `transform/fission.py` turns
it into ordinary loops.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from offloom.ir.nodes import Expr, Var


@dataclass
class Team:
    size: Var
    """The body may use it, and nothing defines it yet."""
    wanted: Expr
    """What the size must be, if the program can tell."""
    is_counted: bool
    """The program asks for the size or for a thread's number, or has set the size."""


class Sharing(NamedTuple):
    chunk: Expr | None
    """How many iterations a thread takes at a time, if the program has said."""
    is_static: bool
    """Without a chunk, each thread must take one run of the iterations."""
    depth: int = 1
    """Of the perfect nest whose iterations are all independent."""
    team: Team | None = None


@dataclass
class Teamwork:
    teams: dict[Var, Team] = field(default_factory=dict)
    """By the index of the loop over the threads."""
    shared: dict[Var, Sharing] = field(default_factory=dict)
    """By their indices, the loops whose iterations the team shares out."""
    once: set[int] = field(default_factory=set)
    """The labels of blocks that hold just an `If` for the first thread."""
    critical: set[int] = field(default_factory=set)
    """The labels of blocks that only one thread may be in."""
    sums: dict[Var, str] = field(default_factory=dict)
    """The variables that all threads reduce into, with their operators."""
