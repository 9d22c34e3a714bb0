"""Set each explicit kernel apart from the code around it.

One that is only a loop over data stays an ordinary loop, which the other passes may fuse with its
neighbours. Any other becomes a `Call`, which `groups.py` or `lower/explicit.py` opens again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, cast

from offloom.analysis.aliasing import Aliases
from offloom.analysis.context import descend, in_order
from offloom.analysis.facts import Facts
from offloom.analysis.parallelism import reductions_if_parallel
from offloom.analysis.races import race_in
from offloom.ir import make
from offloom.ir.atomics import alone
from offloom.ir.nodes import (
    ArrayVar,
    Assign,
    Atomic,
    Barrier,
    Body,
    Call,
    Check,
    Function,
    Loop,
    Return,
    Stmt,
    Swap,
    Var,
)
from offloom.ir.traverse import (
    allocations,
    assigned_in,
    bodies,
    clone,
    contains,
    defined_in,
    early_exit,
    map_statements,
    nodes_in,
    used_in,
    walk,
)
from offloom.ir.types import INDEX
from offloom.plan.planner import Planner
from offloom.support.diagnostics import CompileError
from offloom.support.remarks import Refusal, quoted
from offloom.transform import levels
from offloom.transform.canonical import canonical
from offloom.transform.dead_code import remove_dead_code
from offloom.transform.enclose import enclosed, for_one_thread
from offloom.transform.fission import Divergence
from offloom.transform.localise import localise, with_first_values
from offloom.transform.simplify import simplify
from offloom.transform.unroll import is_short

_LARGEST_PLAIN = 1500
"""In expression nodes."""
_LANES = 256


def isolate_kernels(function: Function, planner: Planner) -> Function:
    if not any(
        isinstance(s, Barrier) or (isinstance(s, Loop) and s.level) for s in walk(function.body)
    ):
        return function
    body = localise(remove_dead_code(function.body), {}, set(), set())
    function = simplify(replace(function, body=with_first_values(body)))
    facts = Facts.at_entry(function, planner.samples)
    isolator = _Isolator(function, facts, planner)
    body = isolator.body(map_statements(function.body, levels.from_zero))
    return replace(function, body=body, guards=(*function.guards, *facts.guards))


class _Isolator:
    def __init__(self, function: Function, facts: Facts, planner: Planner) -> None:
        self.function, self.facts, self.planner = function, facts, planner
        self.aliases = Aliases(function)

    def body(self, body: Body) -> Body:
        result: list[Stmt] = []
        for stmt in in_order(body, self.facts):
            if isinstance(stmt, Loop) and stmt.level:
                result += self._kernel(stmt)
            elif not isinstance(stmt, Barrier):
                result.append(descend(stmt, self.facts, self.body) if bodies(stmt) else stmt)
        return tuple(result)

    def _tidied(self, loop: Loop) -> Loop:
        """It is left empty if it does nothing."""
        kept = remove_dead_code(canonical((loop,), self.facts))
        return cast(Loop, kept[0]) if kept else replace(loop, body=())

    def _kernel(self, loop: Loop) -> Body:
        _require_independence(loop)
        loop = self._tidied(loop)
        if contains(loop.body, Barrier):
            loop = self._tidied(self._without_barriers(loop))
        shown = (s.values for s in walk(loop.body) if isinstance(s, Check | Return))
        if contains(loop.body, Call) or any(isinstance(v, ArrayVar) for own in shown for v in own):
            self.planner.remark(loop.span, "serial", "a kernel that needs Python runs in order")
            return for_one_thread((loop,))
        if plain := self._as_plain_loops(loop):
            return (plain,)
        if race := race_in(loop):
            raise _race(race[0].level, race[1])
        loop = levels.collapsed(loop)
        if not levels.has_inner(loop.body) and not allocations(loop.body):
            loop = levels.in_blocks(loop, _LANES)
        loop = replace(self._tidied(loop), level=None, parallel=True, declared=True)
        effect: Literal["pure", "device"] = "device" if self.planner.gpu else "pure"
        return (
            enclosed(loop, self.aliases, self.function.out_of_memory, effect) if loop.body else ()
        )

    def _without_barriers(self, loop: Loop) -> Loop:
        failure = self.function.out_of_memory
        try:
            body = levels.map_nests(loop.body, lambda own: levels.split_at_barriers(own, failure))
        except Divergence as divergence:
            raise CompileError(
                "not all lanes are sure to reach a barrier", divergence.refusal.span
            ) from None
        body = map_statements(body, lambda stmt: () if isinstance(stmt, Barrier) else (stmt,))
        return replace(loop, body=body)

    def _as_plain_loops(self, loop: Loop) -> Loop | None:
        if len(nodes_in(loop.body)) > _LARGEST_PLAIN or allocations(loop.body):
            return None
        whole = self._untiled(loop)
        if levels.has_inner(whole.body) or contains(whole.body, Swap):
            return None
        is_atomic = contains(whole.body, Atomic)

        def unmark(stmt: Stmt) -> Iterator[Stmt]:
            if isinstance(stmt, Loop) and stmt.level:
                stmt = replace(stmt, unordered=not is_atomic, level=None)
            yield from alone(stmt)

        (plain,) = map_statements((whole,), unmark)
        assert isinstance(plain, Loop)
        self.facts.symbols.undefine(defined_in([plain]))
        found = reductions_if_parallel(plain, self.facts, self.aliases, self.planner.options.exact)
        if isinstance(found, Refusal) and found.certain and not (is_atomic or is_short(plain, 1)):
            raise _race("outer", found)
        return None if isinstance(found, Refusal) else plain

    def _untiled(self, loop: Loop) -> Loop:
        """Blocks of lanes that only ever use their place in the whole become one loop."""
        match loop.body:
            case (Loop(level="outer") as last,):
                self.facts.symbols.undefine(defined_in([loop]))
                return cast(Loop, descend(loop, self.facts, lambda _: (self._untiled(last),)))
            case (Loop(level="inner") as lanes,) if (make.integer_of(lanes.stop) or 0) > 1:
                place, group = Var("i", INDEX), Var("group", INDEX)
                lane = make.sub(place, make.mul(group, lanes.stop))
                body = clone(lanes.body, {lanes.index: lane, loop.index: group})
                stop = make.mul(loop.stop, lanes.stop)
                flat = self._tidied(replace(loop, index=place, stop=stop, body=body))
                if group not in used_in(flat.body) and not levels.has_inner(flat.body):
                    return self._tidied(levels.narrowed(flat))
        return loop


def _race(level: str | None, found: Refusal) -> CompileError:
    problem = f"the iterations of this {level} loop depend on each other: {found.reason}"
    advice = "Give each its own element, or update it with @atomic (in Python, `ol.atomic`)."
    return CompileError(problem, found.span, advice)


def _require_independence(kernel: Loop) -> None:
    for loop in [own for own in walk([kernel]) if isinstance(own, Loop) and own.level][::-1]:
        if exit := early_exit(loop.body):
            problem = f"{quoted(exit.span)} leaves an {loop.level} loop early"
            raise CompileError(problem, exit.span, "`continue` ends one iteration.")
        carried = assigned_in(loop.body) - defined_in(loop.body)
        for stmt in walk(loop.body) if carried else ():
            if isinstance(stmt, Assign) and stmt.variable in carried:
                raise CompileError(
                    f"the iterations of an {loop.level} loop share `{stmt.variable.name}`",
                    stmt.span,
                    "Keep a value for each in an array: a shared one, or in OKL an @exclusive one.",
                )
