"""The harness follows a manifest as the runtime does."""

import numpy as np
import pytest

from offloom.ir.memory import borrow
from offloom.ir.types import F64, ArrayType
from offloom.support import boundary as b
from offloom.support.kinds import kind_of
from offloom.support.span import NOWHERE
from tests.harness.host import Host, reach

INT = b.Number(b.NumberKind("int64", True))


def manifest_for(arguments, *outcomes, disjoint=()):
    steps = [b.Step("argument", 0, n, kind_of(value)) for n, value in enumerate(arguments)]
    return b.Manifest(tuple(steps), outcomes, disjoint)


def test_other_kinds_and_overlaps_do_not_match():
    x, y = np.ones(2), np.ones(2)
    manifest = manifest_for([x, y], disjoint=((0, 1),))
    assert reach(manifest, None, (y, x))
    assert reach(manifest, None, (x, x)) is None
    assert reach(manifest, None, (x, 1.0)) is None


@pytest.mark.parametrize("z", [(np.arange(6) * 1j)[::-2], np.array(2j), np.zeros(0, complex)])
def test_a_returned_argument_is_the_same_object(z):
    returned = b.Outcome("return", b.Array("complex128", z.ndim), NOWHERE)
    host = Host(manifest_for([z], returned), [z])
    [pairs] = host.parameters()
    crossed = borrow(pairs, ArrayType(F64, (None,) * pairs.ndim, False)).to_numpy()
    assert host.finish(0, [crossed]) is z


def test_a_choice_consumes_the_values_of_all_its_options():
    choice = b.Choice((b.Number(b.NumberKind("complex64", False)), INT))
    host = Host(manifest_for([], b.Outcome("return", b.Tuple((choice, INT)), NOWHERE)), [])
    assert host.finish(0, [1, 0.5, 0.5, 7, 8]) == (7, 8)


def test_calls_pass_results_back_and_failures_raise():
    divide = b.Outcome("call", b.Apply(b.Constant(divmod), (INT, INT)), NOWHERE, (INT.kind,) * 2)
    failure = b.Outcome("fail", b.Apply(b.Constant(IndexError), (INT,)), NOWHERE)
    host = Host(manifest_for([], divide, failure), [])
    assert host.call(0, [7, 2]) == [3, 1]
    with pytest.raises(IndexError, match="5"):
        host.finish(1, [5])
