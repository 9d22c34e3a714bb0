"""Look at what the optimiser made of a function, once that is seen to do the same as before."""

import numpy as np

import offloom as ol
from offloom.ir.nodes import Alloc, Check, Let, Load, Loop, Op
from offloom.ir.traverse import has_loop, nodes_in, walk
from tests.comparison import assert_same_run, run
from tests.harness.interpreted import Interpreted


def numbers(*shape, dtype=np.float64):
    """Small and whole, so that a sum is the same in any order."""
    return np.random.RandomState(sum(shape)).randint(-8, 9, shape).astype(dtype)


class Code:
    """Statements, with all that they contain."""

    def __init__(self, body):
        self.body = body

    def all(self, kind):
        return [stmt for stmt in walk(self.body) if isinstance(stmt, kind)]

    @property
    def loops(self):
        """Outer ones first, without those for peeled ends."""
        return [loop for loop in self.all(Loop) if not loop.rare]

    @property
    def loop(self):
        (only,) = self.loops
        return only

    @property
    def innermost(self):
        return Code([s for loop in self.loops if not has_loop(loop.body) for s in loop.body])

    @property
    def checks(self):
        return self.all(Check)

    @property
    def allocations(self):
        return [let.variable for let in self.all(Let) if isinstance(let.value, Alloc)]

    @property
    def loads(self):
        return [node for node in nodes_in(self.body) if isinstance(node, Load)]

    @property
    def operators(self):
        return {node.name for node in nodes_in(self.body) if isinstance(node, Op)}


class Compiled(Code):
    """Its statements are those of the last stage before lowering."""

    def __init__(self, function, arguments, options):
        self._interpreted = Interpreted(function, **options)
        self.version = self._interpreted.version_for(*arguments)
        super().__init__(self.after("choose_vector_loops").body)

    def after(self, stage):
        return Code(self.version.function_at(stage).body)

    def error_on(self, *arguments):
        return run(self._interpreted.at("lowered"), arguments).error

    def agrees_on(self, *arguments, raises=()):
        expected = run(self._interpreted.function, arguments)
        if not (isinstance(expected.error, raises) if raises else expected.error is None):
            raise AssertionError(f"undecorated, its error is {expected.error!r}")
        assert_same_run(run(self._interpreted.at("lowered"), arguments), expected)


def remarks(function, *arguments, kind="tiled"):
    """The messages of one kind, as one text."""
    found = ol.jit(function).explain(*arguments, device="cpu").to_dict()["remarks"]
    return "\n".join(remark["message"] for remark in found if remark["kind"] == kind)


def compiled(function, *arguments, **options):
    """Asserts that the lowered function does on these arguments what the undecorated one does."""
    result = Compiled(function, arguments, options)
    result.agrees_on(*arguments)
    return result
