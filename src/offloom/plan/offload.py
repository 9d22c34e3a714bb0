"""Decide what runs on the device, and say before each stretch of code what it uses on which side.

Parallel nests become kernels. The statements between them run where their data is: those that
touch what kernels have written are gathered into kernels of one lane, and a long serial loop runs
on the host unless moving its data would cost more. Numbers that the device has worked out stay
there, in cells, until the host needs one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar, cast

from offloom.analysis.accesses import accesses_in
from offloom.analysis.aliasing import Aliases, Families, bindings, written_in
from offloom.analysis.context import descend
from offloom.analysis.facts import Facts
from offloom.analysis.footprints import Footprints, whole
from offloom.analysis.parallelism import reduces_arrays
from offloom.ir import make
from offloom.ir.nodes import (
    Alloc,
    ArrayVar,
    Assign,
    Block,
    Body,
    Call,
    Check,
    Expr,
    Function,
    If,
    Leave,
    Let,
    Load,
    Loop,
    Repeat,
    Side,
    Stmt,
    Store,
    Var,
    Variable,
    next_serial,
)
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import (
    assigned_in,
    bodies,
    clone,
    contains,
    defined_in,
    early_exit,
    free_in,
    has_loop,
    introduced,
    map_statements,
    nodes,
    operands,
    substitute,
    variables,
    walk,
)
from offloom.ir.types import INDEX, WIDE, ScalarType
from offloom.plan import costs, sides
from offloom.plan.groups import launch_groups
from offloom.plan.kernels import Launcher, missing_arithmetic, obstacle_to_kernel, with_polls
from offloom.plan.mapping import Mapper
from offloom.plan.planner import Planner
from offloom.plan.previews import row_lengths
from offloom.plan.thin_loops import with_thin_steps
from offloom.support.remarks import Refusal
from offloom.support.span import Span
from offloom.transform.crew import with_crew
from offloom.transform.dead_code import without_checks
from offloom.transform.enclose import opened
from offloom.transform.ragged import ragged
from offloom.transform.scratch import Scratch

NUMBERS = "<numbers>"
"""The name of the arrays of cells."""
_LONGEST_STRETCH = 64
_MOST_ACCESSES = 48
"""Of a loop in C whose sections are worked out. Flat subscripts make that slow."""

S = TypeVar("S", bound=Stmt)


def offload(function: Function, planner: Planner) -> Function:
    offloader = _Offloader(function, planner)
    planner.preview = partial(row_lengths, function=function, arguments=planner.arguments)
    body = offloader.body(function.body, kernels_follow=False)
    planner.has_offloaded = True
    return replace(
        function, body=(*offloader.cells.allocations(function), *offloader.memory.body, *body)
    )


class _Cells:
    """For each type, one small array that holds the scalars which live on the device."""

    def __init__(self) -> None:
        self.of: dict[Variable, Load] = {}
        self._arrays: dict[ScalarType, tuple[ArrayVar, int]] = {}

    def give(self, variable: Var) -> Load:
        if variable not in self.of:
            type = make.dense_type(variable.type, [make.ONE])
            array, used = self._arrays.get(variable.type, (ArrayVar(NUMBERS, type), 0))
            self._arrays[variable.type] = array, used + 1
            self.of[variable] = Load(array, (make.const(used),))
        return self.of[variable]

    def read(self, used: Iterable[Variable], span: Span) -> tuple[Body, dict[Any, Var]]:
        """Copies those that are in cells to new variables."""
        own = {v: Var(v.name, self.of[v].type) for v in used if v in self.of}
        return tuple(Let(copy, self.of[v], span) for v, copy in own.items()), own

    def write(self, variable: Var, value: Expr, beside: Stmt) -> Store:
        cell = self.give(variable)
        return Store(cell.array, cell.indices, value, beside.span)

    def allocations(self, function: Function) -> Iterator[Let]:
        for array, used in self._arrays.values():
            alloc = Alloc((make.const(used),), False, function.out_of_memory, "numbers")
            yield Let(array, alloc, function.body[0].span)


@dataclass
class _Level:
    """One body, while it is gone through."""

    last_use: dict[Variable, int]
    declared: set[Variable]
    fetched: dict[Any, Var]
    """The host's copies of cells that will not change."""
    at: int = 0
    kernels_follow: bool = False
    done: list[Stmt] = field(default_factory=list)
    side: Side = "host"
    stretch: list[Stmt] = field(default_factory=list)
    """Statements for that side, which the next may join."""
    following: Body = ()

    def due_on_host(self) -> set[Variable]:
        """What decides a jump or goes to Python, before the next kernel."""
        soon = takewhile(lambda stmt: not _has_kernels([stmt]), self.following)
        hosts = (stmt for stmt in soon if isinstance(stmt, Call) or early_exit((stmt,)))
        return set(variables(*(operand for stmt in hosts for operand in operands(stmt))))


class _Offloader:
    def __init__(self, function: Function, planner: Planner) -> None:
        assert planner.gpu is not None
        self.planner, self.gpu = planner, planner.gpu
        self.facts, self.families = Facts.at_entry(function), Families(function)
        self.launcher = Launcher(self.gpu, Aliases(function), planner.schedule)
        self.mapper = Mapper(planner, self.facts, self.launcher, self._one_by_one)
        self.cells = _Cells()
        self.level = _Level({}, set(), {})
        self.memory, self.born = Sketch(function.body[0].span), next_serial()
        """What is remembered from one launch to the next; and the first serial of new variables."""
        self.outermost: Stmt | None = None
        """Of the loops that the host is in."""
        self.thin: dict[int, int] = {}
        """By their labels, the blocks that hold a traversal, with the groups that run each."""
        self.out_of_memory = function.out_of_memory
        resident = set(map(self.families.of, function.resident))
        self.arguments = {self.families.of(p) for p in function.parameters} - resident
        """The families that are sure to end up on the host."""
        self.used, self.written = set(resident), set(resident)
        """The families that the device may have used, and written, so far."""

    def body(self, body: Body, kernels_follow: bool, side: Side | None = None) -> Body:
        """With a `side`, all of it runs there."""
        last_use = {v: at for at, stmt in enumerate(body) for v in free_in((stmt,))}
        declared = {variable for stmt in body for variable in introduced(stmt)}
        last_kernel = max((at for at, stmt in enumerate(body) if _has_kernels([stmt])), default=-1)
        outer, self.level = self.level, _Level(last_use, declared, dict(self.level.fetched))
        level = self.level
        with self.facts.scope():
            for level.at, stmt in enumerate(body):
                level.following = body[level.at + 1 : level.at + _LONGEST_STRETCH]
                level.kernels_follow = kernels_follow or level.at < last_kernel
                if side is None:
                    self._statement(self._with_fetched(stmt))
                else:
                    self._join(self._with_fetched(stmt), side)
            level.at = len(body)
            self._flush()
        self.level = outer
        return tuple(level.done)

    def _with_fetched(self, stmt: Stmt) -> Stmt:
        fetched = self.level.fetched
        known = fetched and not fetched.keys().isdisjoint(free_in((stmt,)))
        return substitute((stmt,), fetched)[0] if known else stmt

    def _emit(self, *stmts: Stmt) -> None:
        for stmt in stmts:
            self.level.done.append(stmt)
            self.facts.step_over(stmt)

    def _statement(self, stmt: Stmt) -> None:
        if isinstance(stmt, Loop) and _is_nest(stmt):
            if not (obstacle := self._obstacle(stmt, in_grid=True)):
                self._nest(stmt)
                return
            self.planner.remark(stmt.span, "host", f"is not one kernel, since {obstacle.reason}")
        if isinstance(stmt, Block) and stmt.label in self.thin:
            self._join(stmt, "device")
        elif isinstance(stmt, Call) and stmt.effect == "device":
            self._flush()
            (call,) = substitute((stmt,), self._fetch(free_in((stmt,)), stmt.span))
            assert isinstance(call, Call)
            if call.kernel is None:
                self._prepare((call,), "device")
                self._emit(call)
                return
            values, loop, _ = opened(call)
            self._emit(*values)
            self._prepare((loop,), "device")
            self._emit(launch_groups(loop, self.launcher, self.planner))
        elif any(map(_has_kernels, bodies(stmt))):
            self._around_kernels(stmt)
        else:
            self._sequential(stmt)

    def _obstacle(self, stmt: Stmt, in_grid: bool) -> Refusal | None:
        if obstacle := obstacle_to_kernel(stmt, self.gpu):
            return obstacle
        if not any(
            isinstance(s, Let | Assign) and isinstance(s.value, Alloc) for s in walk([stmt])
        ):
            return None
        self.facts.define_all([stmt])
        around = (stmt,) if in_grid and isinstance(stmt, Loop) else ()
        scratch = Scratch(around, around[0].body if around else (stmt,), self.facts)
        self.facts.symbols.undefine(defined_in([stmt]))
        return scratch.obstacle if in_grid else Refusal(stmt.span, "it makes an array")

    # --- Parallel nests ---

    def _nest(self, loop: Loop) -> None:
        if self._can_sink_stretch(loop):
            loop = replace(loop, body=(*self.level.stretch, *loop.body))
            self.level.stretch = []
        self._flush()
        memory = self.memory if self._has_the_same_rows_each_time(loop) else None
        loop = self._with_plain_operands(loop)
        targets = {target for target, _ in loop.reductions + loop.scans}
        bounds = [end for s in walk([loop]) if isinstance(s, Loop) for end in (s.start, s.stop)]
        makes_arrays = any(isinstance(v, ArrayVar) for v in defined_in(loop.body))
        sizes = free_in((loop,)) if makes_arrays else variables(*bounds)
        fetched = self._fetch((v for v in sizes if v not in targets), loop.span)
        body = substitute(loop.body, fetched)
        read, own = self.cells.read((v for v in free_in(body) if v not in targets), loop.span)
        loop = replace(loop, body=(*read, *substitute(body, own)))
        starts, _ = self.cells.read((target for target, _ in loop.scans), loop.span)
        self._prepare((*starts, loop), "device")
        host, finish = self.mapper.launches(loop, self.cells.of, memory)
        self.level.done += host
        for stmt in finish:
            self._join(stmt, "device")

    def _has_the_same_rows_each_time(self, loop: Loop) -> bool:
        if self.outermost is None or not (rows := ragged(loop, self.launcher.aliases)):
            return False
        code, around = Sketch(loop.span), (self.outermost,)
        rows.length(code, loop.index)
        changing = defined_in(around) | assigned_in(around)
        written = set(map(self.families.of, written_in(around)))
        return not any(
            v in changing or v.serial > self.born or self.families.of(v) in written
            for v in free_in((replace(loop, body=code.body),))
        )

    def _can_sink_stretch(self, loop: Loop) -> bool:
        """Whether it only defines numbers for this nest, which each lane can as well work out."""
        level, stretch = self.level, tuple(self.level.stretch)
        own, written = defined_in(stretch), set(map(self.families.of, written_in(loop.body)))
        inner = [stmt for stmt in walk([loop]) if isinstance(stmt, Loop)]
        return (
            level.side == "device"
            and all(isinstance(stmt, Let) and not stmt.variable.mutable for stmt in stretch)
            and all(v.type.is_float and level.last_use.get(v, 0) <= level.at for v in own)  # type: ignore[union-attr]
            and not any(isinstance(v, ArrayVar) for v in defined_in(loop.body))
            and own.isdisjoint(variables(*(part for s in inner for part in operands(s))))
            and assigned_in(loop.body).isdisjoint(free_in(stretch))
            and written.isdisjoint(self.families.of(a.array) for a in accesses_in(stretch))
        )

    def _one_by_one(self, loop: Loop) -> Body:
        self.facts.symbols.undefine(defined_in([loop]))
        code = Sketch(loop.span)
        outer, self.level = self.level, replace(self.level, done=code.statements, declared=set())
        with self.facts.scope():
            self._compound(loop, self._descend)
        self.level = outer
        return code.body

    # --- Control flow on the host ---

    def _around_kernels(self, stmt: Stmt) -> None:
        self._flush()
        stmt = self._with_plain_operands(stmt)
        if isinstance(stmt, Repeat) and (thin := self._with_thin_steps(stmt)):
            self._compound(thin, self._descend)
            return
        is_tiny = (
            sides.has_tiny_launches(stmt, _is_nest)
            if isinstance(stmt, Loop | Repeat)
            else make.FALSE
        )
        if is_tiny == make.FALSE:
            self._compound(stmt, self._descend)
            return
        message = "runs on the host if its inner loops are too short to be worth launching"
        self.planner.remark(stmt.span, "host", message)
        self._either(is_tiny, stmt, "host", lambda: (self._descend(stmt),))

    def _with_thin_steps(self, loop: Repeat) -> Repeat | None:
        thin = with_thin_steps(loop, self.launcher.aliases, self.gpu)
        if thin is None or not self._can_go(thin.kernel, may_be_endless=True):
            return None
        self.thin[thin.kernel.label] = thin.groups
        who = "one group runs" if thin.groups == 1 else "groups that meet at barriers run"
        message = f"{who} its small steps without the host, which launches the large ones"
        self.planner.remark(loop.span, "variant", message)
        return thin.loop

    def _descend(self, stmt: Stmt) -> Stmt:
        follow, outermost = self.level.kernels_follow, self.outermost
        if isinstance(stmt, Loop | Repeat):
            follow, self.outermost = True, outermost or stmt
            self._note(tuple(s for s in walk([stmt]) if _is_nest(s) and s is not stmt))
        if isinstance(stmt, Loop):
            if stmt.parallel:
                self.planner.obstacles[stmt.span] = "the host starts its inner loops in turn"
            stmt = replace(stmt, parallel=False, reductions=(), scans=())
        stmt = descend(stmt, self.facts, lambda body: self.body(body, follow))
        self.outermost = outermost
        return stmt

    def _either(
        self, condition: Expr, stmt: Stmt, side: Side, otherwise: Callable[[], Body]
    ) -> None:
        """Runs the whole statement on the side if the condition holds."""

        def branch(choice: Stmt) -> Stmt:
            assert isinstance(choice, If)
            then = other = cast(Body, ())
            if choice.condition != make.FALSE:
                then = clone(self.body((stmt,), self.level.kernels_follow, side))
                self.facts.symbols.undefine(defined_in([stmt]))
            if choice.condition != make.TRUE:
                other = otherwise()
            return If(choice.condition, then, other, stmt.span)

        self._compound(self._with_plain_operands(If(condition, (stmt,), (), stmt.span)), branch)

    def _compound(self, stmt: Stmt, build: Callable[[Stmt], Stmt]) -> None:
        """A variable that any path leaves on the device must be there from the start."""
        while True:
            before = dict(self.cells.of)
            result = build(stmt)
            moved = [v for v in self.cells.of if v not in before and v in self.level.declared]
            if not moved:
                self._emit(result)
                return
            self.cells.of = before
            self.facts.symbols.undefine(defined_in([stmt]))
            self._launch([Assign(variable, variable, stmt.span) for variable in moved])

    def _with_plain_operands(self, stmt: S) -> S:
        """Works out its condition or bounds beforehand, if they need an array or a cell."""
        parts = nodes(*operands(stmt))
        if not any(
            isinstance(p, Load) or p in self.cells.of or getattr(p, "mutable", False) for p in parts
        ):
            return stmt
        values = cast(list[Expr], operands(stmt))
        names = [Var("t", value.type) for value in values]
        self._run_on_host([Let(*pair, stmt.span) for pair in zip(names, values, strict=True)])
        roles = ("start", "stop") if isinstance(stmt, Loop) else ("condition",)
        return replace(stmt, **dict[str, Any](zip(roles, names, strict=True)))

    # --- Sequential code ---

    def _sequential(self, stmt: Stmt) -> None:
        level, families = self.level, self.families
        on_device = set(self.cells.of)
        if level.side == "device":
            on_device |= defined_in(level.stretch) | assigned_in(level.stretch)
        has_numbers = not on_device.isdisjoint(free_in((stmt,)))
        touched = {families.of(access.array) for access in accesses_in((stmt,))}
        given = (
            v
            for s in walk([stmt])
            if isinstance(s, Call)
            for v in s.values
            if isinstance(v, ArrayVar)
        )
        there = touched & self.written | set(map(families.of, written_in((stmt,)))) & self.used
        is_drawn = bool(there) or has_numbers
        # A number that the host will soon fetch anyway is no reason to go.
        is_due = (
            has_numbers
            and not there
            and on_device.intersection(free_in((stmt,))) <= level.due_on_host()
        )
        could_go = is_drawn and not is_due and self._can_go(stmt)
        if has_loop([stmt]) and not isinstance(stmt, If):
            if could_go and there and (level.kernels_follow or there - self.arguments):
                self._flush()
                self._by_cost(self._with_plain_operands(stmt))
            else:
                if there:
                    message = "runs on the host, since its steps come one after another"
                    self.planner.remark(stmt.span, "host", message)
                self._join(stmt, "host")
        elif (
            could_go
            and level.kernels_follow
            and not has_loop([stmt])
            and (has_numbers or not isinstance(stmt, If) or self._needs_device(stmt))
        ):
            self._join(stmt, "device")
        elif isinstance(stmt, If | Block) and (
            is_drawn or self.written.intersection(map(families.of, given))
        ):
            self._flush()
            self._compound(self._with_plain_operands(stmt), self._descend)
        else:
            self._join(stmt, "host")

    def _needs_device(self, branch: If) -> bool:
        loads = (n for n in nodes(branch.condition) if isinstance(n, Load))
        return any(self.families.of(load.array) in self.written for load in loads)

    def _can_go(self, stmt: Stmt, may_be_endless: bool = False) -> bool:
        outer = (*introduced(stmt), *(assigned_in([stmt]) - defined_in([stmt])))
        return (
            not any(isinstance(v, ArrayVar) or v.type is WIDE for v in outer)
            and (may_be_endless or not contains([stmt], Repeat))
            and not self._obstacle(stmt, in_grid=False)
            and not missing_arithmetic((stmt,), self.gpu)
        )

    def _by_cost(self, stmt: Stmt) -> None:
        sizes = (v for v in free_in((stmt,)) if not v.mutable and v.type is INDEX)
        (stmt,) = substitute((stmt,), self._fetch(sizes, stmt.span))
        footprints = Footprints(self.facts)
        uses = footprints.uses(footprints.of((stmt,)), "host", stmt)
        self.facts.symbols.undefine(defined_in([stmt]))
        moved = [use for use in uses if self.families.of(use.array) in self.used]
        message = "runs in one lane if it is short, and else on the host"
        for loop in (inner for inner in walk([stmt]) if isinstance(inner, Loop)):
            self.planner.remark(loop.span, "host", message)
        follow = self.level.kernels_follow
        self._either(
            sides.is_cheaper_in_a_lane(stmt, moved),
            stmt,
            "device",
            lambda: self.body((stmt,), follow, "host"),
        )

    def _join(self, stmt: Stmt, side: Side) -> None:
        level, stretch = self.level, self.level.stretch
        if isinstance(stmt, Let) and isinstance(stmt.value, Alloc):
            stmt = replace(stmt, value=replace(stmt.value, home="both"))
        if side == "host" and level.side == "device" and self._can_overtake(stmt):
            self._emit(stmt)
            return
        binds = any(bindings(stmt)) and not isinstance(stmt, Call)
        is_full = len(stretch) >= _LONGEST_STRETCH or (
            _looks_up(stmt, stretch)
            if side == "host"
            else obstacle_to_kernel(Block(-1, (*stretch, stmt), stmt.span), self.gpu)
        )
        if side != level.side or binds or is_full:
            self._flush()
        level.side = side
        level.stretch.append(stmt)
        if side == "device":
            self._note((stmt,))
        elif binds or isinstance(stmt, Call):
            self._flush()

    def _can_overtake(self, stmt: Stmt) -> bool:
        """Whether the host can run it before the stretch that is being gathered for the device."""
        stretch = tuple(self.level.stretch)
        held = {*self.cells.of, *defined_in(stretch), *assigned_in(stretch)}
        return (
            isinstance(stmt, Let | Assign | Check)
            and not any(isinstance(part, Load) for part in nodes(*operands(stmt)))
            and held.isdisjoint(free_in((stmt,)))
            and assigned_in([stmt]).isdisjoint(free_in(stretch))
        )

    def _flush(self) -> None:
        stretch, self.level.stretch = self.level.stretch, []
        if stretch:
            (self._launch if self.level.side == "device" else self._run_on_host)(stretch)
        self.level.side = "host"

    def _launch(self, stretch: list[Stmt]) -> None:
        level, body, code = self.level, tuple(stretch), Sketch(stretch[0].span)
        changed = [v for v in free_in(body) if v in assigned_in(body) and isinstance(v, Var)]
        read, own = self.cells.read((v for v in free_in(body) if v not in changed), code.span)
        code.emit(*read)
        own |= {v: code.mutable(v.name, self.cells.of.get(v, v)) for v in changed}
        code.emit(*substitute(body, own))
        for variable in (*changed, *(v for stmt in body for v in introduced(stmt))):
            is_live = level.last_use.get(variable, -1) >= level.at
            if is_live or (variable in changed and variable not in level.declared):
                assert isinstance(variable, Var)
                code.emit(self.cells.write(variable, own.get(variable, variable), body[-1]))
        groups = max(self.thin.get(s.label, 1) if isinstance(s, Block) else 1 for s in body)
        if groups > 1:
            host, team = Sketch(code.span), self.gpu.team_lanes
            code.statements = [*with_crew(code.body, team, host, self.memory, self.out_of_memory)]
            self._emit(*host.body)
        self._prepare(code.body, "device")
        in_step = any(isinstance(stmt, Loop) and stmt.vector for stmt in walk(body))
        code.statements = list(with_polls(code.body))
        lanes = make.const(self.gpu.team_lanes if in_step else 1)
        self._emit(self.launcher.enqueue(code, make.const(groups), lanes, in_step=in_step))

    def _fetch(self, used: Iterable[Variable], span: Span) -> dict[Any, Var]:
        """Gives the host copies of those that are in cells."""
        fetched, wanted = self.level.fetched, dict.fromkeys(used)
        read, own = self.cells.read((v for v in wanted if v not in fetched), span)
        if read:
            self._prepare(read, "host")
            self._emit(*read)
        fetched |= {v: copy for v, copy in own.items() if not v.mutable}
        return own | {v: fetched[v] for v in wanted if v in fetched}

    def _run_on_host(self, stretch: list[Stmt]) -> None:
        body, code = tuple(stretch), Sketch(stretch[0].span)
        own = self._fetch(free_in(body), code.span)
        changed = {v: code.mutable(v.name, own[v]) for v in own if v in assigned_in(body)}
        self._emit(*code.body)
        body = substitute(body, own | changed)
        self._prepare(body, "host")
        if changed:
            stores = tuple(self.cells.write(*item, body[-1]) for item in changed.items())
            self._prepare(stores, "host")
            labels = {stmt.label for stmt in walk(body) if isinstance(stmt, Block)}
            body = map_statements(
                body,
                lambda s: (
                    (*clone(stores), s) if isinstance(s, Leave) and s.label not in labels else (s,)
                ),
            )
            body += stores
        self._emit(*body)

    # --- Data ---

    def _note(self, body: Body) -> None:
        self.used.update(self.families.of(access.array) for access in accesses_in(body))
        self.written.update(map(self.families.of, written_in(body)))

    def _prepare(self, body: Body, side: Side) -> None:
        footprints = Footprints(self.facts)
        is_declared = any(isinstance(stmt, Loop) and stmt.declared for stmt in body)
        is_large = is_declared and len(list(accesses_in(body))) > _MOST_ACCESSES
        # In C a failed check ends the program, and what it says is weaker than the loops' bounds.
        plain = without_checks(body) if is_declared else body
        boxes = footprints.roughly(body) if is_large else footprints.of(plain)
        if side == "device":
            self._note(body)
        elif not self.level.kernels_follow:
            # All of such an array must come back anyway, which is best done in one piece.
            due = self.written & self.arguments
            boxes = [
                whole(box.array, "read") for box in boxes if self.families.of(box.array) in due
            ] + boxes
        self._emit(*footprints.uses(boxes, side, body[0]))


def _is_nest(stmt: Stmt) -> bool:
    """A time loop whose only dependence is a sum into an array is not one."""
    if not isinstance(stmt, Loop) or not (stmt.parallel or stmt.scans) or stmt.rare:
        return False
    repeats = reduces_arrays(stmt) and not costs.walks_over_data(stmt)
    return not (repeats and any(map(_is_nest, walk(stmt.body))))


def _has_kernels(body: Iterable[Stmt]) -> bool:
    return any(_is_nest(s) or (isinstance(s, Call) and s.effect == "device") for s in walk(body))


def _looks_up(stmt: Stmt, stretch: list[Stmt]) -> bool:
    """Whether which elements it uses depends on what the statements before it work out."""
    places = [index for access in accesses_in((stmt,)) for index in access.indices]
    places += (end for s in walk([stmt]) if isinstance(s, Loop) for end in (s.start, s.stop))
    return bool(places) and not (defined_in(stretch) | assigned_in(stretch)).isdisjoint(
        variables(*places)
    )
