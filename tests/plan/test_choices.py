"""Which loops get threads and lanes."""

import numpy as np

import offloom as ol
from offloom.ir.nodes import Launch
from offloom.support.schedule import Schedule
from tests.harness import compiled, numbers


def launches(code):
    return code.after("share_among_threads").all(Launch)


def test_a_loop_that_is_known_to_be_small_gets_no_threads():
    def clear(a):
        for i in range(20):
            a[i] = 0

    code = compiled(clear, numbers(20))
    assert code.loop.vector and launches(code) == []


def test_a_time_loop_stays_outside_the_threads():
    def steps(a, b, count):
        for _ in range(count):
            for i in range(len(a)):
                a[i] += b[i]

    untiled = Schedule(time_tile=0)
    (launch,) = launches(code := compiled(steps, numbers(20), numbers(20), 3, schedule=untiled))
    assert launch.span == code.loops[1].span


def test_a_loop_that_only_reads_ahead_gets_lanes_but_no_threads():
    def shift(a):
        for i in range(len(a) - 1):
            a[i] = a[i + 1] * 2

    code = compiled(shift, numbers(20))
    assert code.loop.vector and launches(code) == []


def test_one_that_reads_behind_gets_neither():
    def shift(a):
        for i in range(2, len(a)):
            a[i] = a[i - 2] * 2

    code = compiled(shift, numbers(20))
    assert not code.loop.vector and launches(code) == []


def test_a_gather_that_must_be_checked_gets_threads_but_no_lanes():
    def gather(a, places, out):
        for i in range(len(out)):
            out[i] = a[places[i]]

    code = compiled(gather, numbers(9), numbers(20, dtype=np.int64), numbers(20))
    assert not code.loop.vector and launches(code)


def test_pythons_maximum_tracks_the_first_zero_only_where_its_sign_can_matter():
    def largest(a, of):
        best = a[0]
        for x in a:
            best = max(best, of(x))
        return best

    for of, is_signed in ((abs, False), (lambda x: x, True)):
        assert compiled(largest, numbers(20), of).loop.vector
        assert ("firstzero" in ol.jit(largest).explain(numbers(20), of).source) == is_signed
