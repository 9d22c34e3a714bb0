"""What a workload is, and when two runs of one agree."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

SIZES = ("tiny", "small", "large")


@dataclass(frozen=True)
class Workload:
    """A function as a scientist would write it, with what its peers need to be at their best.

    offloom compiles `function` as it stands. Numba gets the same source, with `prange` for
    `range` on each line that ends in `# prange`.
    """

    function: Callable
    inputs: Callable
    """Makes the arguments from a random generator and the numbers of one size."""
    _: KW_ONLY
    tiny: tuple[int, ...]
    """For the tests: quick even as interpreted loops."""
    small: tuple[int, ...]
    """The best peer takes from tens of microseconds to a millisecond."""
    large: tuple[int, ...]
    """The best peer takes 10 to 200 ms."""
    vectorised: Callable | None = None
    """The NumPy equivalent of a function that is written as loops."""
    for_numba: Callable | None = None
    """A rewrite, where Numba cannot compile or cannot parallelise `function`."""
    tolerance: float = 1e-12
    """The largest error allowed, relative to the largest magnitude in the same array."""
    label: str | None = None
    """Its name, if not the function's."""

    @property
    def name(self) -> str:
        return self.label or self.function.__name__

    @property
    def peers(self) -> tuple[str, ...]:
        return ("NumPy", "Numba serial", "Numba parallel")

    @property
    def field(self) -> str:
        return self.function.__module__.rpartition(".")[2]

    @property
    def style(self) -> str:
        return "loops" if self.vectorised else "arrays"

    def arguments(self, size: str) -> tuple:
        """Return fresh arguments, with the same values each time and in every process."""
        return self.inputs(np.random.default_rng(0), *getattr(self, size))


def outputs(result: object, arguments: tuple) -> dict[str, np.ndarray]:
    """Collect all that a call leaves behind: what it returned, and its array arguments."""
    returned = result if isinstance(result, tuple) else (result,)
    found = {f"result {i}": np.array(x) for i, x in enumerate(returned) if x is not None}
    for i, argument in enumerate(arguments):
        if isinstance(argument, np.ndarray):
            found[f"argument {i}"] = argument.copy()
    return found


def disagreement(actual: dict, expected: dict, tolerance: float) -> str | None:
    """Say how two sets of outputs differ, if they do. Integers must be equal."""
    if actual.keys() != expected.keys():
        return f"gave {list(actual)}, not {list(expected)}"
    for label, want in expected.items():
        got = actual[label]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{label} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        if np.array_equal(got, want):
            continue
        if want.dtype.kind not in "fc":
            return f"{label} differs in {np.count_nonzero(got != want)} of {want.size} elements"
        error = np.abs(got - want).max() / np.abs(want).max()
        if not error <= tolerance:  # so that NaN fails too
            return f"{label} is off by {error:.1e}, more than {tolerance:.0e}"
    return None
