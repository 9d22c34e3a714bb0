"""Choose the stretches of the program during which a family stays on the device.

Each is as long as it can be, and lies outside as many loops as it can. Its ends only allocate and
release; `repair.py` then adds the copies that turn out to be needed.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import dropwhile, groupby, islice, takewhile
from typing import NamedTuple

from offloom.mapping.families import Family, cycles_around, jumps_out_of
from offloom.mapping.planning.plan import Item, Plan
from offloom.mapping.planning.residents import Needs, Residents
from offloom.mapping.trace import Birth, Death, Kernel, Node, Point, Recursion, Scope, Wait

_MOST_POINTS = 600
_MOST_TRIES = 40


class Style(NamedTuple):
    hoists: bool = True
    uses_clauses: bool = True
    is_roomy: bool = False


class Regions:
    """No region spans one of the `obstacles`, each of which comes with its reason."""

    def __init__(
        self, plan: Plan, family: Family, style: Style, obstacles: dict[Node, str]
    ) -> None:
        self.plan, self.family, self.style, self.model = plan, family, style, plan.model
        self.residents = Residents(plan, family, style.is_roomy)
        self.kernels = [kernel for kernel in family.kernels if self.residents.wanted(kernel)]
        self.obstacles = obstacles | dict(self._own_obstacles())
        self.reasons: dict[tuple[Node, str], None] = {}
        """Why it leaves the device between kernels."""
        self._fences = sorted({*self.obstacles, *self.kernels}, key=lambda node: node.order)
        self._taken = 0
        """Where the last region ended."""

    def _own_obstacles(self) -> Iterator[tuple[Node, str]]:
        for node in self.family.events:
            if isinstance(node, Birth | Death):
                yield node, f"it is {'allocated' if isinstance(node, Birth) else 'freed'} here"
        for kernel in self.family.rivals:
            yield kernel, "this kernel may reach it by another pointer"
        holders = {one for link in self.residents.links for one in link.holder.concrete}
        for access, touches in self.family.touches.items() if holders else ():
            may_redirect = "write" in access.mode and (access.target or access.is_guess)
            is_host = access not in self.model.kernel_of
            if (
                may_redirect
                and is_host
                and any(touch.storage.concrete & holders for touch in touches)
            ):
                yield access, "a pointer that kernels follow may change here"

    def items(self) -> Iterator[Item]:
        for kernel in self.kernels:
            self.residents.refuse_hopeless(kernel)
        return self._cover(self.kernels) if self.kernels else iter(())

    # --- Splitting ---

    def _cover(self, kernels: list[Kernel]) -> Iterator[Item]:
        if self.style.hoists and (items := self._region(kernels)):
            yield from items
        elif len(kernels) == 1:
            yield from self._around_one(kernels[0])
        else:
            parts = _parts(kernels)
            while parts:
                count = self._longest_run(parts, len(parts) - (parts[0][0] is kernels[0]))
                yield from self._cover([kernel for part in parts[:count] for kernel in part])
                parts = parts[count:]

    def _longest_run(self, parts: list[list[Kernel]], most: int) -> int:
        """How many of the first parts can share a region."""
        for count in range(2, most + 1) if self.style.hoists else ():
            if not self._region([k for part in parts[:count] for k in part], is_trial=True):
                return count - 1
        return max(most, 1) if self.style.hoists else 1

    def _region(self, kernels: list[Kernel], is_trial: bool = False) -> list[Item] | None:
        """Outside as many loops as can be. None if it would hold no more than one launch."""
        stretches = [_span(kernels)] * (len(kernels) > 1)
        stretches += ((cycle, cycle) for cycle in cycles_around(_span(kernels)[0]))
        viable = []
        reasons = {} if is_trial else self.reasons
        for first, last in stretches:
            if blocker := self._blocker(first, last, kernels):
                reasons[blocker] = None
                break
            viable.append((first, last))
        for first, last in reversed(viable):
            # A loop that is left by jumps lies in a scope of its own, with no place beside it.
            scopes = takewhile(lambda outer: isinstance(outer, Scope), first.ancestors())
            for ends in ((first, last), *((scope, scope) for scope in scopes)):
                is_clear = not self._blocker(*ends, kernels)
                if is_clear and (items := self._enclosing(*ends, kernels, is_trial)):
                    return items
            if not (isinstance(first, Recursion) or first.parent is self.model.root):
                reasons[first, "no variable around this statement gives its address and size"] = (
                    None
                )
        return None

    def _blocker(self, first: Node, last: Node, kernels: list[Kernel]) -> tuple[Node, str] | None:
        own = set(kernels)
        for node in self._fences_in(first.order, last.last):
            if node in self.obstacles or node not in own:
                return node, self.obstacles.get(node, "")
        for kernel in kernels:
            if not self.model.numbers.same(kernel.device.number, kernels[0].device.number):
                return kernel, "its kernels may run on different devices"
        if any(storage.is_shared for storage in self.family.members):
            return first, "another thread may use it"
        return None

    def _fences_in(self, start: int, end: int) -> list[Node]:
        low = bisect.bisect_left(self._fences, start, key=lambda node: node.order)
        high = bisect.bisect_right(self._fences, end, key=lambda node: node.order)
        return self._fences[low:high]

    def _around_one(self, kernel: Kernel) -> list[Item]:
        residents = self.residents
        is_plain = all(
            len(residents.names(kernel, u.storage)) <= 1 for u in residents.wanted(kernel)
        )
        items = residents.clauses(kernel) if self.style.uses_clauses and is_plain else None
        items = items or self._enclosing(kernel, kernel, [kernel]) or residents.clauses(kernel)
        if not items:
            raise residents.failure(kernel)
        return items

    # --- The ends of one region ---

    def _enclosing(
        self, first: Node, last: Node, kernels: list[Kernel], is_trial: bool = False
    ) -> list[Item] | None:
        if any(kernel.is_async for kernel in kernels):
            last = next((n for n in last.siblings[last.position :] if isinstance(n, Wait)), last)
        for start in self._points(_before(first), kernels):
            needs = self.residents.needs(kernels, start)
            if entered := self.residents.directives(start, "enter", needs, kernels, start):
                break
        else:
            return None
        end, left = self._exits(last, needs, kernels, start)
        if end is None:
            return None
        self._taken = self._taken if is_trial else end.order
        assert start.gap and end.gap
        is_structured = (
            start.gap.is_enclosable
            and not jumps_out_of(start, end)
            and (start.frame, start.gap.statement) == (end.frame, end.gap.statement)
            and [item.move.storage for item in entered] == [item.move.storage for item in left]
        )
        return [replace(item, is_structured=is_structured) for item in (*entered, *left)]

    def _exits(
        self, last: Node, needs: Needs, kernels: list[Kernel], start: Node
    ) -> tuple[Point | None, list[Item]]:
        """After the last node, and before each jump that would skip that."""
        after = islice(last.siblings, last.position + 1, None)
        end, left = self._leave(after, needs, kernels, start)
        for jump in jumps_out_of(start, end) if end else ():
            assert jump.target and end
            if jump.target.last < end.order:
                continue
            # What ends with the blocks that it leaves comes between the last point and the jump.
            earlier = dropwhile(lambda node: not isinstance(node, Point | Kernel), _before(jump))
            early, items = self._leave(earlier, needs, kernels, start)
            left += items
            if early is None and not jump.target.is_last:
                # Such as one in a macro. Leaving what was never entered does nothing.
                is_clear = not self._fences_in(last.last + 1, jump.target.last)
                return self._exits(jump.target, needs, kernels, start) if is_clear else (None, [])
        return end, left

    def _leave(
        self, nodes: Iterable[Node], needs: Needs, kernels: list[Kernel], start: Node
    ) -> tuple[Point | None, list[Item]]:
        for point in self._points(nodes, kernels):
            for names in filter(None, (self.residents.roles(needs, point), needs)):
                if items := self.residents.directives(point, "exit", names, kernels, start):
                    return point, items
        return None, []

    def _points(self, nodes: Iterable[Node], kernels: Sequence[Kernel]) -> list[Point]:
        """The nearest in a function that holds all the kernels, and then those in others."""
        free = takewhile(
            lambda n: n.order > self._taken and not self._fences_in(n.order, n.last), nodes
        )
        points = (node for node in free if isinstance(node, Point) and self.plan.is_open(node))
        found = list(islice(points, _MOST_POINTS))
        frames = set.intersection(*(set(kernel.launch.frame.chain()) for kernel in kernels))
        common = [point for point in found if point.frame in frames]
        nearest = {point.frame: point for point in reversed(common)}
        others = sorted((p for p in found if p.frame not in frames), key=self.model.instances)
        runs = (islice(run, 2) for _, run in groupby(others, lambda point: point.frame))
        ranked = [*common[:2], *reversed(nearest.values()), *common[2:6]]
        ranked += (point for run in runs for point in run)
        return list(dict.fromkeys(ranked))[:_MOST_TRIES]


def _before(node: Node) -> Iterator[Node]:
    """Nearest first."""
    return (node.siblings[at] for at in range(node.position - 1, -1, -1))


def _child(node: Node, body: list[Node]) -> Node:
    """The node itself, or what holds it, that stands directly in the body."""
    return next(n for n in (node, *node.ancestors()) if n.parent and n.siblings is body)


def _span(kernels: Sequence[Kernel]) -> tuple[Node, Node]:
    """The nodes of the innermost body that holds them all, from the first's to the last's."""
    first, last = kernels[0], kernels[-1]
    start = next(n for n in (first, *first.ancestors()) if n.siblings[-1].last >= last.order)
    return start, _child(last, start.siblings)


def _parts(kernels: list[Kernel]) -> list[list[Kernel]]:
    """By the statement that holds them, or by its arm if there is only one."""
    first, last = _span(kernels)

    def part(kernel: Kernel) -> int:
        if first is not last:
            return _child(kernel, first.siblings).order
        return next(id(n.siblings) for n in (kernel, *kernel.ancestors()) if n.parent is first)

    return [list(group) for _, group in groupby(kernels, part)]
