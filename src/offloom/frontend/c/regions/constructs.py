"""OpenMP's constructs, as loops over threads with the marks that `ir/teams.py` describes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from offloom.frontend.c import syntax
from offloom.frontend.c.directives import Clause
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.counting import Counting, counting
from offloom.frontend.c.regions.interface import Region, Surroundings
from offloom.frontend.c.regions.scopes import Lessons
from offloom.frontend.c.regions.sharing import Sharing, Sum
from offloom.frontend.c.regions.statements import Steps
from offloom.frontend.c.regions.values import INT, Place
from offloom.frontend.c.syntax import Function, Pragma, Variable
from offloom.ir import make, teams
from offloom.ir.make import ONE, ZERO, const
from offloom.ir.nodes import Barrier, Block, Expr, If, Loop, Var, next_serial
from offloom.ir.types import INDEX

FORKS = frozenset({"parallel", "teams"})
_TRANSLATED = FORKS | {"target", "distribute", "for", "loop", "simd", "sections"}
_UNTRANSLATED = ("ordered", "linear", "copyprivate", "filter", "compare", "in_reduction")
_ABOUT_THREADS = ("omp_get_thread_num", "omp_get_num_threads")
_USUAL_TEAMS, _USUAL_THREADS = 128, 128
"""For a program that can tell, and has not chosen."""
_ALWAYS = {
    **dict.fromkeys(("is_initial_device", "get_device_num", "get_default_device"), 0),
    **dict.fromkeys(("in_final", "get_dynamic", "get_nested", "get_cancellation"), 0),
    **dict.fromkeys(("get_num_devices", "get_initial_device"), 1),
}


@dataclass
class _Level:
    kind: str
    thread: Var
    team: teams.Team | None
    """None if it has one thread, since it is inside another."""
    is_sharing: bool = False
    """Whether this is inside a loop that it shares out."""


def translate(pragma: Pragma, surroundings: Surroundings) -> Region:
    lessons = Lessons()
    while True:
        count, region = lessons.count, Region(pragma.location.span, pragma.directive.is_kernel)
        translator = Constructs(region, surroundings, lessons)
        translator.addressed = usage.addressed_in(pragma)
        translator.construct(pragma)
        if lessons.count == count:
            region.body = tuple(translator.scopes[0].body)
            region.stores_pointers = lessons.stores_pointers
            return region


class Constructs(Sharing):
    def __init__(self, region: Region, surroundings: Surroundings, lessons: Lessons) -> None:
        super().__init__(region, surroundings, lessons)
        self.levels: list[_Level] = []
        self.marks = region.teamwork
        self.thread_limit: Expr | None = None
        self.is_begun = False

    def construct(self, pragma: Pragma) -> None:
        words, is_first, self.is_begun = pragma.directive.words, not self.is_begun, True
        for clause in pragma.directive.clauses if words != ("simd",) else ():
            if not _is_translated(clause):
                text = " ".join(pragma.directive.text[clause.start : clause.end].split())
                self.refuse(f"`{text}` is not translated")
        if words == ("atomic",):
            self.atomic(pragma)
        elif words == ("barrier",):
            self._wait()
        elif words == ("flush",):
            if self.uncounted_loops:
                self.refuse("a thread waits for another, which a device cannot promise to run")
        elif words in (("single",), ("master",), ("masked",), ("critical",)):
            self._alone(pragma)
        elif not _TRANSLATED.issuperset(words):
            self.refuse(f"`{pragma.directive.name}` does not run on devices")
        elif words[0] != "target":
            self._combined(pragma, words)
        elif is_first:
            self._target(pragma)
        else:
            self.refuse("it has a `target` region inside")

    def clause(self, pragma: Pragma, name: str) -> Expr | None:
        values = [self.linear(self.number(operand.first)).expr for operand in pragma.named(name)]
        return self.let(make.op("max", values[0], ONE), name) if values else None

    def _wait(self) -> None:
        if self.levels and self.levels[-1].team:
            self.emit(Barrier(self.span))

    def _target(self, pragma: Pragma) -> None:
        """Scalars that no clause maps are the region's own."""
        directive, words = pragma.directive, pragma.directive.words[1:]
        named = usage.named_in(pragma).keys() - usage.declared_in(pragma)
        shared = {*self.listed(pragma, "map", "reduction", "lastprivate")}
        if any(own.items[0].text != "aggregate" for own in directive.named("defaultmap")):
            shared |= {variable for variable in named if variable.type.kind != "pointer"}
        shared |= {variable for variable in named if variable.is_on_device or variable.is_linked}
        self.on_device = set(self.surroundings.mapped - (named - shared))
        own = (usage.assigned_in(pragma) | self.addressed) & named - shared
        own -= {*self.listed(pragma, "private", "firstprivate")}
        self.thread_limit = self.clause(pragma, "thread_limit")

        def run() -> None:
            for variable in usage.named_in(pragma):
                if variable in own and not variable.type.is_aggregate:
                    self.frame[variable] = self.copy_of(variable, pragma.body or pragma, True)  # type: ignore[arg-type]
            self._combined(pragma, words)

        inner = (node for node in usage.with_callees(pragma) if isinstance(node, Pragma))
        if any(FORKS.intersection(node.directive.words) for node in inner):
            run()
            return
        with self.nested(index := Var("once", INDEX), is_floor=True) as body:
            run()
        self.emit(
            Loop(index, ZERO, self.region.one, tuple(body), self.span, parallel=True, declared=True)
        )

    # --- Teams ---

    def _size(self, kind: str, pragma: Pragma) -> tuple[Expr, bool]:
        """Also whether the program has chosen it."""
        if kind == "teams":
            self.thread_limit = self.thread_limit or self.clause(pragma, "thread_limit")
            chosen = self.clause(pragma, "num_teams")
            return chosen or const(_USUAL_TEAMS), bool(chosen)
        chosen = self.clause(pragma, "num_threads")
        size = chosen or self.thread_limit or self._most_threads()
        size = make.op("min", size, self.thread_limit or size)
        is_outermost = not (self.region.is_target or self.levels)
        for test in () if is_outermost else pragma.named("if"):
            if test.clause.modifiers in ((), ("parallel",)):
                size = make.select(self.truth(self.value(test.first)), size, ONE)
        return self.let(size, "threads"), bool(chosen or self.thread_limit)

    def _most_threads(self) -> Expr:
        return const(_USUAL_THREADS) if self.region.is_target else self.region.host_threads

    @contextmanager
    def _fork(self, kind: str, pragma: Pragma) -> Iterator[None]:
        thread, (wanted, is_chosen) = Var("thread", INDEX), self._size(kind, pragma)
        if any(level.kind == "parallel" for level in self.levels):
            self.levels.append(_Level(kind, thread, None))
            yield
            self.levels.pop()
            return
        self.marks.teams[thread] = team = teams.Team(Var("team", INDEX), wanted, is_chosen)
        self.levels.append(_Level(kind, thread, team))
        self.forks += 1
        loops, self.uncounted_loops = self.uncounted_loops, 0
        with self.nested(thread, team.size, is_floor=True) as body:
            yield
        self.forks -= 1
        self.uncounted_loops = loops
        self.levels.pop()
        self.emit(Loop(thread, ZERO, team.size, tuple(body), self.span))

    def ask_openmp(self, name: str) -> Expr | None:
        name = name.removeprefix("omp_") if name.startswith("omp_") else ""
        kind = "teams" if "team" in name else "parallel"
        level = next((level for level in reversed(self.levels) if level.kind == kind), None)
        if name in ("get_thread_num", "get_team_num", "get_num_threads", "get_num_teams"):
            if not (level and level.team):
                return const(name.startswith("get_num"), INT)
            level.team.is_counted = True
            return level.team.size if name.startswith("get_num") else level.thread
        if name in ("get_max_threads", "get_thread_limit"):
            return self.thread_limit or self._most_threads()
        if name in ("in_parallel", "get_level"):
            depth = sum(level.kind == "parallel" for level in self.levels)
            return const(depth if name == "get_level" else depth > 0, INT)
        if name == "is_initial_device" and not self.region.is_target:
            return const(1, INT)  # The program has not asked for a device.
        return const(_ALWAYS[name], INT) if name in _ALWAYS else None

    @contextmanager
    def _once(self) -> Iterator[None]:
        if not (self.levels and self.levels[-1].team):
            yield
            return
        with self.nested(is_floor=True) as body:
            yield
        self.marks.once.add(label := next_serial())
        first = If(make.equal(self.levels[-1].thread, ZERO), tuple(body), (), self.span)
        self.emit(Block(label, (first,), self.span))

    def _alone(self, pragma: Pragma) -> None:
        assert pragma.body is not None
        if pragma.directive.words == ("critical",):
            with self.nested(is_floor=True) as body:
                self.statement(pragma.body)
            label = next_serial()
            if self.forks:
                self.marks.critical.add(label)
            self.emit(Block(label, tuple(body), self.span))
            return
        is_in_team = bool(self.levels) and self.levels[-1].kind == "parallel"
        with self._once() if is_in_team else ExitStack(), self.own_names():
            self.privatise(pragma)
            self.statement(pragma.body)
        if pragma.directive.words == ("single",) and is_in_team:
            self._wait()

    def _combined(self, pragma: Pragma, words: Sequence[str]) -> None:
        assert pragma.body is not None
        forks = [word for word in words if word in FORKS]
        level = self.levels[-1] if self.levels else None
        is_loop = bool({"distribute", "for", "loop", "sections"}.intersection(words))
        is_bound = bool(forks) or bool(level and level.team and not level.is_sharing)
        if not forks and level and ("distribute" in words) != (level.kind == "teams"):
            is_bound = is_bound and "loop" in words
        if not (forks or (is_loop and is_bound)):
            self._in_order(pragma)
            return
        has_two_levels = "parallel" in words and "distribute" in words
        if has_two_levels and not _asks_about_threads(pragma):
            forks.remove("parallel")
            has_two_levels = False
        is_inside = ("distribute" in words and "teams" not in words) or not forks
        if is_inside:
            self._wait()
        sums = self.begin_sums(pragma)
        originals = {v: self.place_of(v) for v in self.listed(pragma, "lastprivate")}
        with self.own_names(), ExitStack() as stack:
            if not is_inside:
                stack.enter_context(self._fork(forks[0], pragma))
                stack.enter_context(self._copying_in(pragma))
            if is_loop:
                self._share(pragma, sums, originals, has_two_levels)
            else:
                self.privatise(pragma)
                with self.reducing_arrays(pragma), self.adding_to(sums, pragma, in_place=False):
                    self.statement(pragma.body)
        if sums:
            with self._once() if is_inside else ExitStack():
                self.end_sums(sums)
        if is_inside:
            self._wait()

    @contextmanager
    def _copying_in(self, pragma: Pragma) -> Iterator[None]:
        originals = {variable: self.hosts(variable) for variable in self.listed(pragma, "copyin")}
        for variable, original in originals.items():
            self.threadprivate[variable] = copy = self.allocate(variable.name, variable.type)
            self.write(copy, variable.type, self.read(original, variable.type))
        yield
        for variable, original in originals.items():
            with self._once():
                value = self.read(self.threadprivate[variable], variable.type)
                self.write(original, variable.type, value)

    def _in_order(self, pragma: Pragma) -> None:
        """With one thread, only `private` and `firstprivate` make a difference."""
        assert pragma.body is not None
        with self.own_names():
            kept, filled = self.listed(pragma, "lastprivate"), self.listed(pragma, "firstprivate")
            for variable in self.listed(pragma, "private") + filled:
                if variable not in kept:
                    self.frame[variable] = self.copy_of(variable, pragma, variable in filled)
            is_loop = {"for", "loop", "distribute", "simd"}.intersection(pragma.directive.words)
            for _, loop in self._nest(pragma) if is_loop else ():
                if loop.variable not in self.frame and loop.variable not in kept:
                    self.frame[loop.variable] = self.copy_of(loop.variable, pragma)
            for part in (
                _sections(pragma) if "sections" in pragma.directive.words else [pragma.body]
            ):
                self.statement(part)

    # --- Sharing out loops ---

    def _nest(self, pragma: Pragma) -> list[tuple[syntax.Expr, Counting]]:
        """The first value and the rest of each loop, as far as they do not depend on each other."""
        depths = (operand.first for operand in pragma.named("collapse"))
        depth = next((make.integer_of(self.number(depth)) for depth in depths), 1) or 1
        nest: list[tuple[syntax.Expr, Counting]] = []
        body = pragma.body
        while len(nest) < depth:
            while isinstance(body, syntax.Compound) and len(body.body) == 1:
                body = body.body[0]
            match body:
                case syntax.Compound(body=(start, syntax.For() as loop)) if own := counting(loop):
                    first = (
                        start.variables[0].initial if isinstance(start, syntax.Declare) else None
                    )
                    first = first or getattr(getattr(start, "expression", None), "value", None)
                    if first is None:
                        break
                    nest.append((first, own))
                    body = loop.body
                case _:
                    break
        return nest or self.refuse("its loop does not count")

    def _share(
        self, pragma: Pragma, sums: list[Sum], originals: dict[Variable, Place], in_two: bool
    ) -> None:
        if "sections" in pragma.directive.words:
            self._share_sections(pragma, sums, originals)
            return
        nest = self._nest(pragma)
        counters = [loop.variable for _, loop in nest]
        while any(
            not usage.named_in(part).keys().isdisjoint(counters)
            for part in (nest[-1][0], nest[-1][1].bound, nest[-1][1].step)
            if len(nest) > 1
        ):
            nest.pop()
            if originals:
                self.refuse("`lastprivate` of a nest that is not rectangular is not translated")
        all_steps = []
        for first, loop in nest:
            steps = self.steps(loop, self.converted(self.value(first), loop.variable.type), True)
            assert steps is not None
            all_steps.append(steps)

        def iteration(indices: Sequence[Expr]) -> None:
            for variable in counters:
                self.frame[variable] = self.declare(variable, (variable, pragma))
            for variable, steps, index in zip(counters, all_steps, indices, strict=False):
                self.count(self.frame[variable], variable.type, steps, index)
            body = nest[-1][1].body
            with self.adding_to(sums, pragma, in_place=True), self.leavable("continue", body):
                self.statement(body)
            if originals:
                self._last_values(originals, dict(zip(counters, all_steps, strict=True)), indices)

        with ExitStack() as stack:
            bounds = [(steps.start, steps.stop) for steps in all_steps]
            if in_two:
                bounds[0] = stack.enter_context(self._among_teams(pragma, *bounds[0]))
                stack.enter_context(self._fork("parallel", pragma))
            self.privatise(pragma)
            with self.reducing_arrays(pragma):
                self.forget_assigned(pragma.body)
                is_teams = self.levels[-1].kind == "teams" and "for" not in pragma.directive.words
                chunk, is_static = self._schedule(
                    pragma, "dist_schedule" if is_teams else "schedule"
                )
                with self._sharing(bounds, teams.Sharing(chunk, is_static, len(bounds))) as at:
                    iteration(at)

    def _schedule(self, pragma: Pragma, name: str) -> tuple[Expr | None, bool]:
        kinds = [clause.items[0].text for clause in pragma.directive.named(name)]
        return self.clause(pragma, name), kinds == ["static"]

    @contextmanager
    def _sharing(
        self, bounds: Sequence[tuple[Expr, Expr]], sharing: teams.Sharing
    ) -> Iterator[Sequence[Var]]:
        level, indices = self.levels[-1], [Var("i", INDEX) for _ in bounds]
        level.is_sharing = True
        with self.nested(*indices, is_floor=True) as inner:
            yield indices
        level.is_sharing = False
        body = tuple(inner)
        for index, (start, stop) in reversed(list(zip(indices, bounds, strict=True))):
            body = (Loop(index, start, stop, body, self.span),)
        if level.team:
            self.marks.shared[indices[0]] = sharing._replace(team=level.team)
        self.emit(*body)

    @contextmanager
    def _among_teams(self, pragma: Pragma, start: Expr, stop: Expr) -> Iterator[tuple[Expr, Expr]]:
        """Gives the bounds of one team's chunk."""
        count = make.trips(start, stop)
        even = make.pieces(count, make.cast(self.ask_openmp("omp_get_num_teams") or ONE, INDEX))
        size = self.clause(pragma, "dist_schedule") or self.let(make.op("max", even, ONE), "chunk")
        with self._sharing([(ZERO, make.pieces(count, size))], teams.Sharing(ONE, True)) as (at,):
            first = self.let(make.add(start, make.mul(at, size)), "first")
            yield first, self.let(make.op("min", make.add(first, size), stop), "last")

    def _last_values(
        self, originals: dict[Variable, Place], counters: dict[Variable, Steps], at: Sequence[Expr]
    ) -> None:
        ends = zip(at, counters.values(), strict=True)
        with self.when(make.all_of(*(make.equal(make.add(i, ONE), own.stop) for i, own in ends))):
            for variable, original in originals.items():
                if steps := counters.get(variable):
                    self.count(original, variable.type, steps, steps.stop)
                else:
                    value = self.read(self.frame[variable], variable.type)
                    self.write(original, variable.type, value)

    def _share_sections(
        self, pragma: Pragma, sums: list[Sum], originals: dict[Variable, Place]
    ) -> None:
        parts = _sections(pragma)
        self.privatise(pragma)
        with self.reducing_arrays(pragma):
            self.forget_assigned(pragma.body)
            with (
                self._sharing([(ZERO, const(len(parts)))], teams.Sharing(ONE, True)) as (index,),
                self.adding_to(sums, pragma, in_place=True),
            ):
                for number, part in enumerate(parts):
                    with self.when(make.equal(index, const(number))):
                        self.statement(part)
                        if part is parts[-1]:
                            self._last_values(originals, {}, ())


def _is_translated(clause: Clause) -> bool:
    words = {*clause.modifiers, *(item.text for item in clause.items)}
    if clause.name == "default":
        return words <= {"shared", "none"}
    if clause.name == "defaultmap":
        return words <= {"tofrom", "scalar", "aggregate"}
    if clause.name in ("lastprivate", "reduction"):
        return {"conditional", "task", "inscan"}.isdisjoint(clause.modifiers)
    return clause.name not in _UNTRANSLATED


def _sections(pragma: Pragma) -> list[syntax.Stmt]:
    assert isinstance(pragma.body, syntax.Compound)
    groups: list[list[syntax.Stmt]] = [[]]
    for stmt in pragma.body.body:
        if isinstance(stmt, Pragma) and stmt.directive.words == ("section",) and stmt.body:
            groups.append([stmt.body])
        else:
            groups[-1].append(stmt)
    return [syntax.Compound(group[0].location, tuple(group)) for group in groups if group]


def _asks_about_threads(pragma: Pragma) -> bool:
    calls = (node.callee for node in usage.with_callees(pragma) if isinstance(node, syntax.Call))
    names = (*_ABOUT_THREADS, "omp_get_team_num", "omp_get_num_teams")
    return any(isinstance(callee, Function) and callee.name in names for callee in calls)
