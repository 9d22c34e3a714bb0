"""Loops are fused, flattened and rid of their temporaries."""

import numpy as np

from offloom.analysis.aliasing import Aliases
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.nodes import ArrayVar, Function, Let, Load, Loop, Store, Var
from offloom.ir.types import F64, INDEX, ArrayType
from offloom.support.remarks import Refusal
from offloom.support.span import NOWHERE
from offloom.transform.fuse import fuse
from tests.harness import compiled, numbers


def test_a_numpy_expression_is_one_loop_without_temporaries():
    def formula(a, b):
        t = a * b + 1
        return np.where(t > 0, t, a - b) * 2

    code = compiled(formula, numbers(11, 12), numbers(11, 12))
    assert (len(code.loops), len(code.allocations)) == (1, 1)


def test_a_reduced_expression_needs_no_array():
    def distance(a, b):
        gap = a - b
        return (gap * gap).sum()

    code = compiled(distance, numbers(30), numbers(30))
    assert (len(code.loops), code.allocations) == (1, [])


def test_a_loop_joins_the_one_that_feeds_it_across_another():
    def feed(a, b):
        t = a * 2
        b[:] = 1
        a[:] = t + 1

    code = compiled(feed, numbers(30), numbers(20))
    assert (len(code.loops), code.allocations) == (2, [])


def test_but_not_across_one_that_changes_what_it_read():
    def feed(a):
        t = a * 2
        a[:12] = 1
        a[:] = t + a

    assert len(compiled(feed, numbers(30)).loops) == 3


def test_a_loop_that_reads_ahead_is_not_fused():
    def smooth(a, b):
        for i in range(len(a) - 1):
            a[i] = b[i] * 2
        for i in range(len(a) - 1):
            b[i] = a[i + 1]

    assert len(compiled(smooth, numbers(30), numbers(30)).loops) == 2


def test_nor_one_that_needs_a_finished_sum():
    def centre(a):
        return a - a.sum()

    assert len(compiled(centre, numbers(30)).loops) == 2


def test_rows_with_gaps_are_not_flattened():
    def clear(a):
        a[:, 1:] = 0

    assert len(compiled(clear, numbers(11, 12)).loops) == 2


def test_a_refused_fusion_leaves_no_trace_in_the_facts():
    a, n = ArrayVar("a", ArrayType(F64, (1,), True)), Var("n", INDEX)
    i, j, ahead, copy = (Var(name, INDEX) for name in ("i", "j", "ahead", "copy"))
    write = Store(a, (i,), make.const(1, F64), NOWHERE)
    read = (
        Let(ahead, make.add(j, make.ONE), NOWHERE),
        Let(copy, Load(a, (ahead,)), NOWHERE),
    )
    first = Loop(i, make.ZERO, n, (write,), NOWHERE, parallel=True)
    second = Loop(j, make.ZERO, n, read, NOWHERE, parallel=True)
    function = Function("f", (a, n), (first, second))
    facts = Facts.at_entry(function)
    assert isinstance(fuse(first, second, facts, Aliases(function)), Refusal)
    facts.step_over(read[0])
    assert facts.proves(make.less(j, ahead))


def test_shifting_a_row_and_scattering_need_no_temporary():
    def delay(line, places, values):
        line[1:] = line[:-1]
        line[:-3] = line[3:]
        line[places] = values

    code = compiled(delay, numbers(40), np.array([3, -1, 3]), numbers(3))
    assert code.allocations == []
    code.agrees_on(numbers(90), np.array([3, -1, 3]), numbers(3))
