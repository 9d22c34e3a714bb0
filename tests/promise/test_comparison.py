"""The judge of all other tests notices each kind of difference."""

import numpy as np
import pytest

from tests.comparison import Tolerance, assert_same, assert_same_run, independent_copy, run


def fail(error):
    raise error


def write_past_the_end(a):
    np.lib.stride_tricks.as_strided(a, (len(a) + 1,))[-1] = 1


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (lambda a: 1, lambda a: 1.0),
        (lambda a: 1.0, lambda a: np.float64(1)),
        (lambda a: True, lambda a: np.True_),
        (lambda a: 0.0, lambda a: -0.0),
        (lambda a: 1j, lambda a: complex(-0.0, 1)),
        (lambda a: np.nan, lambda a: np.inf),
        (lambda a: 1.0, lambda a: 1.0 + 2**-52),
        (lambda a: (1, 2), lambda a: [1, 2]),
        (lambda a: (1, 2), lambda a: (1, 2, 3)),
        (lambda a: a[0], lambda a: np.array(a[0])),
        (lambda a: a + 1, lambda a: (a + 1).astype("float32")),
        (lambda a: a + 1, lambda a: (a + 1)[None]),
        (lambda a: a, lambda a: a[:]),
        (lambda a: a[1:], lambda a: a[1:].copy()),
        (lambda a: a[1:], lambda a: a[:-1]),
        (lambda a: a.copy(), lambda a: a),
        (lambda a: (a + 1, a + 1), lambda a: (a + 1,) * 2),
        (lambda a: None, lambda a: a.fill(1)),
        (lambda a: None, write_past_the_end),
        (lambda a: print(1), lambda a: print(1.0)),
        (lambda a: a[9], lambda a: a[0]),
        (lambda a: a[9], lambda a: fail(ValueError())),
        (lambda a: fail(ValueError("one")), lambda a: fail(ValueError("two"))),
    ],
)
def test_a_difference_is_noticed(right, wrong):
    arguments = (np.zeros(4),)
    assert_same_run(run(right, arguments), run(right, arguments))
    with pytest.raises(AssertionError):
        assert_same_run(run(wrong, arguments), run(right, arguments))


def test_a_tolerance_allows_what_it_states_and_no_more():
    assert_same(1 + 4 * 2**-52, 1.0, Tolerance(ulps=4))
    assert_same(np.float64(0), 0, Tolerance(general_type=True))
    for actual, expected in [(1 + 5 * 2**-52, 1.0), (-0.0, 0.0), (1e308, np.inf), (np.nan, 1.0)]:
        with pytest.raises(AssertionError):
            assert_same(actual, expected, Tolerance(ulps=4))


def test_copies_keep_strides_overlap_and_flags():
    base = np.arange(10.0)
    originals = (base, base, base[::-2], np.broadcast_to(base[3:4], (2, 3)))
    first, second, reversed_view, broadcast = independent_copy(originals)
    first += 1
    assert first is second
    assert base[0] == 0
    assert reversed_view.tolist() == [10, 8, 6, 4, 2]
    assert (broadcast[1, 2], broadcast.strides, broadcast.flags.writeable) == (4, (0, 0), False)
