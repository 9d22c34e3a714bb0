"""One way of writing a program, and which peers can run it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.workload import Workload

NUMBA = ("Numba serial", "Numba parallel")


@dataclass(frozen=True, kw_only=True)
class Phrasing(Workload):
    """No peer gets a rewrite by hand. Here `vectorised` only gives the results to expect."""

    program: str
    odd: tuple[int, ...]
    """Near `large`, and a multiple of no vector or tile."""
    beyond: tuple[str, ...] = ()
    """The forms of Numba that cannot run it."""
    jax: bool = False
    """Whether it is array code that `jax.jit` can trace, after `benchmarks.functional`."""
    writes: tuple[int, ...] = ()
    """The arguments that it updates, which JAX is given to reuse and has to return."""

    @property
    def field(self) -> str:
        return self.program

    @property
    def peers(self) -> tuple[str, ...]:
        able = {"NumPy": self.style == "arrays", "JAX": self.jax}
        return tuple(
            peer for peer in (*super().peers, "JAX") if able.get(peer, peer not in self.beyond)
        )


def program(name: str, inputs: Callable, **shared: object) -> Callable[..., Phrasing]:
    """Return a maker of phrasings that have these inputs, sizes and tolerance."""
    return functools.partial(Phrasing, program=name, inputs=inputs, **shared)
