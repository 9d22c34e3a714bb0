"""Plan the mappings of a whole program, and keep the written ones where they are as good.

Nothing is planned that the validity analysis does not prove.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from offloom.frontend.c.sources import Location
from offloom.frontend.c.syntax import Operand, Pragma
from offloom.mapping.families import Family, Groups, Model
from offloom.mapping.moves import written
from offloom.mapping.naming.spelling import Speller
from offloom.mapping.planning.plan import Item, Key, Plan, Unplaceable, Where
from offloom.mapping.planning.regions import Regions, Style
from offloom.mapping.planning.repair import Repair, describe
from offloom.mapping.sections import whole
from offloom.mapping.trace import Branch, Death, Kernel, Node, Point, Transfer
from offloom.mapping.validity.simulation import simulate
from offloom.mapping.validity.states import Verdict
from offloom.support.diagnostics import CompileError

_MOST_OBSTACLES = 6
_MOST_SWEEPS = 4
_PER_KERNEL = (Style(hoists=False), Style(hoists=False, is_roomy=True), Style(False, False, True))


class Note(NamedTuple):
    location: Location
    text: str


class _Attempt(NamedTuple):
    cost: float
    changes: dict[Key, Item | None]
    reasons: list[tuple[Node, str]]
    is_padded: bool


class Planner:
    """Storage whose name is among `plain` is mapped by each kernel on its own."""

    def __init__(self, model: Model, plain: Collection[str] = ()) -> None:
        self.model, self._plain = model, plain
        self.plan = Plan(model, Speller(model))
        self.notes: list[Note] = []
        self.dropped: dict[Operand, Pragma] = {}
        """The written items that the plan replaces."""
        self._operands: dict[Family, dict[Operand, Pragma]] = defaultdict(dict)
        self._failures: dict[Family, Unplaceable] = {}
        self._leaving: dict[tuple[Location, str], dict[str, None]] = defaultdict(dict)
        self.old: dict[Family, Verdict] = {}
        """Of the mappings that are written."""
        self.proved: set[Family] = set()
        self._demoted: set[Family] = set()
        self._reasons: dict[Family, list[tuple[Node, str]]] = {}
        for family in model.families:
            for node in (node for node in family.events if isinstance(node, Kernel | Transfer)):
                own = (
                    item.operand
                    for item in node.items
                    if item.operand and family.has(item.first.storage)
                )
                self._operands[family] |= dict.fromkeys(own, node.pragma)

    def run(self) -> None:
        families, plan = self.model.families, self.plan
        for group in self._groups(self._sharing):
            if any(storage.pinned for family in group for storage in family.members):
                plan.kept.update(group)
        unsettled: set[Family] = set()
        for family in families:
            if family not in plan.kept:
                mark = plan.mark()
                hoists = not any(storage.name in self._plain for storage in family.members)
                self._plan(family, hoists)
                is_nameless = family in self._failures and self._failures[family].advice
                if (
                    is_nameless
                    and not simulate(family, written(family)).is_proved
                    and family.forget_extents()
                ):
                    self._plan(family, hoists)
                unsettled |= plan.touched(mark) - {family}
        self._settle(unsettled)
        for group in self._groups(
            lambda f: [*self._sharing(f), *(item.key for item in plan.of(f))]
        ):
            self._decide(group)
        for (location, reason), names in self._leaving.items():
            self.notes.append(
                Note(location, f"{', '.join(names)} cannot stay on the device: {reason}")
            )

    def _sharing(self, family: Family) -> list[Hashable]:
        return [
            (pragma.location[:2], operand.item.start)
            for operand, pragma in self._operands[family].items()
        ]

    def _groups(self, ties: Callable[[Family], Iterable[Hashable]]) -> list[list[Family]]:
        """Families that share an item stand or fall together."""
        groups: Groups[Hashable] = Groups()
        for family in self.model.families:
            groups.unite([family, *ties(family)])
        return [[one for one in group if isinstance(one, Family)] for group in groups.all()]

    # --- One family ---

    def _plan(self, family: Family, hoists: bool = True) -> None:
        self._failures.pop(family, None)
        attempts = []
        if hoists:
            best = self._attempt(family, Style()) or self._attempt(family, Style(is_roomy=True))
            attempts = [best]
            if best and best.is_padded:
                attempts.append(self._attempt(family, Style(uses_clauses=False)))
        if (
            not any(attempts)
            or any(map(_is_conditional, family.kernels))
            or any(i.key.phase == "update" for a in attempts if a for i in a.changes.values() if i)
        ):
            attempts.append(
                next(filter(None, (self._attempt(family, s) for s in _PER_KERNEL)), None)
            )
        if chosen := min(
            filter(None, attempts), key=lambda attempt: round(attempt.cost, 3), default=None
        ):
            self._failures.pop(family, None)
            self._reasons[family] = chosen.reasons
            for key, item in chosen.changes.items():
                self.plan.put(key, item)

    def _attempt(self, family: Family, style: Style) -> _Attempt | None:
        plan, mark = self.plan, self.plan.mark()
        obstacles: dict[Node, str] = {}
        for _ in range(_MOST_OBSTACLES):
            regions, repair = Regions(plan, family, style, obstacles), Repair(plan, family)
            try:
                plan.add(list(regions.items()))
                self._keep_shared_scalars(family)
                cost = repair.run().cost
                if family.may_coincide and not self._keep_in_order(family, style):
                    plan.roll_back(mark)
                    return self._attempt(family, style._replace(uses_clauses=False))
                return _Attempt(cost, plan.changes(mark), list(regions.reasons), repair.is_padded)
            except Unplaceable as failure:
                if failure.advice or not getattr(self._failures.get(family), "advice", ""):
                    self._failures[family] = failure
                is_wider_worth_trying = (
                    isinstance(failure.node, Kernel | Point) and not style.is_roomy
                )
                if (
                    failure.advice
                    or not style.hoists
                    or failure.node in regions.obstacles
                    or is_wider_worth_trying
                ):
                    return None
                obstacles[failure.node] = failure.reason
            finally:
                plan.roll_back(mark)
        return None

    def _keep_in_order(self, family: Family, style: Style) -> bool:
        """Separates what is sent from what is not. False if that needs directives for clauses."""
        items = [item for item in self.plan.of(family) if item.key.phase != "update"]
        entered = {"to" in item.kind for item in items if item.key.phase == "enter"}
        if len(entered) < 2:
            return True
        for item in items:
            if not isinstance(item.key.site, Pragma):
                self.plan.put(item.key, replace(item, may_coincide=True, is_structured=False))
            elif style.uses_clauses:
                return False
        return True

    def _keep_shared_scalars(self, family: Family) -> None:
        """One that a kernel maps and writes stays mapped: its threads may rely on sharing it."""
        for kernel in family.kernels:
            writes = {use.storage for use in family.kernel_uses(kernel) if "write" in use.mode}
            for item in kernel.items:
                if item.operand and (storage := item.first.storage) in kernel.copied & writes:
                    wanted = (storage, whole(storage))
                    ways = self.plan.items_for(
                        kernel.pragma, kernel.launch, "enter", "alloc", wanted, Where()
                    )
                    self.plan.add(next(ways, ()))

    def _settle(self, unsettled: set[Family]) -> None:
        """A directive in a function that is called for several families bears on them all."""
        plan = self.plan
        for sweep in range(2 * _MOST_SWEEPS):
            pending, unsettled = [f for f in self.model.families if f in unsettled], set()
            for family in (f for f in pending if f not in self._failures):
                mark = plan.mark()
                try:
                    Repair(plan, family).run()
                except Unplaceable as failure:
                    plan.roll_back(mark)
                    self._failures[family] = failure
                unsettled |= plan.touched(mark) - {family}
            if sweep == _MOST_SWEEPS - 1 or (not unsettled and sweep < _MOST_SWEEPS):
                unsettled |= self._start_again(unsettled)
                if not unsettled:
                    return

    def _start_again(self, unsettled: set[Family]) -> set[Family]:
        """Where the families of a group are at odds, each kernel maps its own data."""
        plan, again = self.plan, set()
        for group in self._groups(lambda family: (item.key for item in plan.of(family))):
            failed = [
                f
                for f in group
                if f in unsettled or (f in self._failures and f not in self._demoted)
            ]
            if failed and len(group) > 1:
                self._demoted.update(group)
                causes = [
                    (self._failures[f].node, self._failures[f].reason)
                    for f in failed
                    if f in self._failures
                ]
                self._discard(group)
                for family in group:
                    self._plan(family, hoists=False)
                    self._reasons[family] = causes
                again.update(group)
        return again

    def _discard(self, group: list[Family]) -> None:
        for item in {item for family in group for item in self.plan.of(family)}:
            self.plan.put(item.key, None)

    # --- Old or new ---

    def _decide(self, group: list[Family]) -> None:
        plan = self.plan
        old = {family: simulate(family, written(family)) for family in group}
        self.old |= old
        is_planned = not any(family in plan.kept or family in self._failures for family in group)
        new = [Repair(plan, family).verdict() for family in group] if is_planned else []
        is_planned = is_planned and all(verdict.is_proved for verdict in new)
        is_right = all(verdict.is_proved for verdict in old.values())
        if (
            not is_right
            and all(map(_is_scalar, group))
            and not any(v.doubts or any(h.is_certain for h in v.hits) for v in old.values())
        ):
            # Nothing shows that the host is meant to see what a kernel does to its copy.
            self._discard(group)
            return
        costs = (sum(verdict.cost for verdict in own) for own in (new, old.values()))
        if is_planned and (not is_right or is_cheaper(*costs)):
            for family in group:
                self.dropped |= self._operands[family]
                self._note_repair(family, old[family])
        else:
            self._discard(group)
        self.proved.update(group if is_planned or is_right else ())
        for family in group:
            if is_planned:
                self._note_reasons(family)
            else:
                self._keep(family, old[family], group)

    def _note_repair(self, family: Family, old: Verdict) -> None:
        hit = next((hit for hit in old.hits if hit.is_certain), None)
        if hit and (self._operands[family] or _is_scalar(family)):
            text = f"this read a stale `{hit.use.storage.name}`, and now gets the current one"
            self.notes.append(Note(hit.use.location, f"{text}, so the output may change"))

    def _note_reasons(self, family: Family) -> None:
        is_number = all(s.variable and not s.variable.type.is_aggregate for s in family.members)
        reasons = (
            (n, why) for n, why in self._reasons.get(family, ()) if why and not isinstance(n, Death)
        )
        for node, reason in islice(reasons, not is_number):
            self._leaving[node.location, reason][f"`{family.name}`"] = None

    def _keep(self, family: Family, old: Verdict, group: list[Family]) -> None:
        """Refuses if what is written is wrong, or there is nothing to keep."""
        pinned = next((s.pinned for f in group for s in f.members if s.pinned), None)
        failure = next((self._failures[f] for f in (family, *group) if f in self._failures), None)
        reason = pinned[0] if pinned else failure.reason if failure else "no plan could be proved"
        where = pinned[1] if pinned else (failure.node if failure else family.kernels[0]).location
        is_scalar = _is_scalar(family)
        faults = [
            (d.node.location, describe(d)) for d in old.doubts if d.is_certain and d.kind != "leak"
        ]
        faults += [
            (h.use.location, "this reads a stale copy")
            for h in old.hits
            if h.is_certain and not is_scalar
        ]
        is_bare = (
            not self._operands[family]
            and not pinned
            and any(d.kind == "unmapped" for d in old.doubts)
        )
        if is_bare or (faults and failure and failure.advice):
            advice = (
                failure.advice if failure and failure.advice else "Map it yourself on this kernel."
            )
            problem = (
                reason
                if failure and failure.advice
                else f"`{family.name}` cannot be mapped: {reason}"
            )
            raise CompileError(problem, where.span, advice)
        if faults:
            raise CompileError(
                f"`{family.name}` is mapped wrongly ({faults[0][1]}), "
                f"and cannot be mapped anew: {reason}",
                faults[0][0].span,
                "`offloom check` gives the fix.",
            )
        if is_scalar and not self._operands[family]:
            if any(hit.is_certain for hit in old.hits):
                advice = "Add a `reduction` or `lastprivate` clause if the host needs its value."
                self.notes.append(Note(where, f"{reason}. {advice}"))
        elif self._operands[family] or not old.is_proved:
            unproved = "" if old.is_proved else ", though it could not be proved right"
            self.notes.append(
                Note(where, f"the mapping of `{family.name}` stays as it is{unproved}: {reason}")
            )


def is_cheaper(new: float, old: float) -> bool:
    """By more than rounding."""
    return new < old * (1 - 1e-9)


def _is_scalar(family: Family) -> bool:
    return all(
        any(storage in kernel.copied for kernel in family.kernels) for storage in family.members
    )


def _is_conditional(kernel: Kernel) -> bool:
    """The first branch of all only chooses among the roots."""
    return sum(isinstance(outer, Branch) for outer in kernel.ancestors()) > 1
