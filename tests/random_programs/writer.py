"""The state of a program while it is being written."""

import itertools
from contextlib import contextmanager

from tests.random_programs.model import CATEGORY, THREE, M, N, Variable, is_inexact

HAZARDS = ["IndexError", "ZeroDivisionError", "ValueError", "OverflowError"]
HAZARDS += ["AssertionError", "RuntimeError"]


class Writer:
    def __init__(self, random):
        self.random = random
        self.exact = self.chance(0.4)
        self.hazard = self.pick(HAZARDS) if self.chance(0.4) else None
        self.least_extent = self.pick([0, 0, 1, 3])
        self.dims = [N, N, N, M, M, THREE]

        self.lines = []
        self.definitions = []
        """Lines at the top level of the module."""
        self.results = []
        """What must be returned because nothing else may read it."""
        self.spaces = []
        """For each piece of work, the symbols whose product says how often it is done."""
        self.writes_slices = False
        self.raises_in_loop = False
        self.wants_long_loops = False
        """Whether one call should have enough iterations to fill the lanes of each thread."""

        self.variables = []
        self.callees = []
        self.flags = []
        """Conditions on parameters that are not numbers."""
        self.counters = []
        self.trips = ()
        self.depth = 0
        self.jumps = ()
        """Which of `break` and `continue` may be written here."""
        self.helper_type = None
        """What the enclosing helper returns, if there is one."""
        self._serials = itertools.count()

    # --- Choices ---

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, options):
        return self.random.choice(list(options))

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def attempt(self, weights, *arguments):
        """The first answer other than None or False from randomly chosen functions."""
        while not (answer := self.weighted(weights)(self, *arguments)):
            pass
        return answer

    def risks(self, hazard, probability=0.15):
        return self.hazard == hazard and self.chance(probability)

    def category(self, allowed=("bool", "int", "float", "complex")):
        """Mostly one that the program has arrays of."""
        present = [CATEGORY[array.type] for array in self.arrays()]
        return self.pick([c for c in [*present * 2, "int", "float", *allowed] if c in allowed])

    def shape(self):
        shapes = [array.shape for array in self.arrays() if array.shape]
        if shapes and self.chance(0.8):
            return self.pick(shapes)
        return tuple(self.pick(self.dims) for _ in range(self.pick([1, 1, 2])))

    # --- Text ---

    def fresh(self, stem):
        return f"{stem}{next(self._serials)}"

    def emit(self, line):
        self.lines.append("    " * self.depth + line)
        self.charge(())
        return True

    def charge(self, shape):
        self.spaces.append((*self.trips, *(dim.symbol for dim in shape)))

    @contextmanager
    def changed(self, **fields):
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)

    @contextmanager
    def block(self, heading, **fields):
        """What is declared inside is forgotten at the end."""
        self.emit(heading)
        scope = {"variables": list(self.variables), "callees": list(self.callees)}
        with self.changed(**{"depth": self.depth + 1, **scope, **fields}):
            yield

    # --- Scope ---

    def declare(self, name, type_, shape=None, **facts):
        facts = {"writable": shape is not None, "assignable": True, **facts}
        variable = Variable(name, type_, shape, **facts)
        self.variables.append(variable)
        return variable

    def scalars(self):
        return [variable for variable in self.variables if variable.shape is None]

    def arrays(self, roles=("data", "tame", "index")):
        return [v for v in self.variables if v.shape is not None and v.role in roles]

    def targets(self):
        return [array for array in self.arrays() if array.writable]

    def hiding(self, hidden):
        return self.changed(
            variables=[v for v in self.variables if not v.family & hidden.family],
            callees=[callee for callee in self.callees if not callee.captures & hidden.family],
        )

    def may_update(self, type_):
        """Whether `x += term` has one right answer for any term."""
        return self.exact or not is_inexact(type_)

    def assigning(self, target):
        """Keeps an assignment from being an update, where that could be reordered or fused."""
        return self.changed() if self.may_update(target.type) else self.hiding(target)

    def has_elements(self, dim):
        least = [3 if dim.symbol == "3" else self.least_extent]
        least += [c.low + c.cut + 1 for c in self.counters if c.symbol == dim.symbol]
        return max(least) > dim.cut
