"""Put a barrier wherever one lane may use what another has written, or overwrite what it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from offloom.analysis.accesses import accesses_in
from offloom.ir.nodes import ArrayVar, Barrier, Body, Loop, Repeat, Stmt
from offloom.ir.sketch import Sketch
from offloom.ir.traverse import map_bodies

Touches = set[tuple[ArrayVar, bool]]
"""Arrays, each with whether it is written."""


class Phases:
    """Within a phase the lanes do not get in each other's way. All lanes reach every phase."""

    def __init__(self, code: Sketch, may_touch: Callable[[ArrayVar, ArrayVar], bool]) -> None:
        self.code, self.may_touch = code, may_touch
        self._since_barrier: Touches = set()
        self._ever: Touches = set()

    @contextmanager
    def phase(self) -> Iterator[None]:
        with self.code.aside() as body:
            yield
        own = _touches(tuple(body))
        self._wait_for(own)
        self._since_barrier |= own
        self._ever |= own
        self.code.emit(*body)

    def _wait_for(self, touches: Touches) -> None:
        if any(
            (writes or wrote) and self.may_touch(array, other)
            for array, writes in touches
            for other, wrote in self._since_barrier
        ):
            self.code.emit(Barrier(self.code.span))
            self._since_barrier = set()

    def around(self, stmt: Stmt, fill: Callable[[Body], None]) -> None:
        """Emits control flow that all lanes take alike. `fill` emits the phases of each body."""
        own = _touches((map_bodies(stmt, lambda _: ()),))
        self._wait_for(own)
        before, self._ever, ever = self._since_barrier | own, set(), self._ever

        def lowered(body: Body) -> Body:
            self._since_barrier = set(before)
            with self.code.aside() as result:
                fill(body)
                if isinstance(stmt, Loop | Repeat):
                    self._wait_for(self._ever)
            return tuple(result)

        self.code.emit(map_bodies(stmt, lowered))
        # Any part of it may have been skipped or left, barriers included.
        self._since_barrier = before | self._ever
        self._ever |= ever | own


def _touches(body: Body) -> Touches:
    return {(a.array, a.writes) for a in accesses_in(body) if a.array.type.space != "private"}
