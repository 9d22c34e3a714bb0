"""Arrays of any layout, overlapping or not, are read and written as NumPy does."""

import gc
import sys
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import offloom as ol
from tests.comparison import assert_names_line, assert_same
from tests.language.samples import LARGE, layouts, read_only, whole


def test_a_statement_reads_all_of_its_operands_before_it_writes(agrees):
    def shifts(a, b, c, d, e):
        a[1:] += a[:-1]
        b[:-1] = b[1:] * 2
        c[:] = c[::-1]
        d[1:-1] = d[2:] + d[:-2]
        e -= e[0]
        e += e[-1:]

    agrees.on_each(shifts, [[whole(n, seed=s) for s in range(5)] for n in (1, 2, 33, LARGE)])


def test_a_matrix_may_be_updated_from_its_own_transpose_row_or_product(agrees):
    def update(a, b, c, d):
        a += a.T
        b -= b[1]
        c[:, 1] = c[2, :]
        d[:] = d @ d

    agrees.on_each(update, [[whole(n, n, seed=s) for s in range(4)] for n in (3, 300)])


def in_a_loop(source, target):
    for i in range(len(target)):
        target[i] = source[i] + 1


def as_an_expression(source, target):
    target[:] = source + 1


@pytest.mark.parametrize("function", [in_a_loop, as_an_expression])
def test_overlap_of_arguments_is_checked_at_each_call(agrees, function):
    for n in (40, 100_003):
        a = whole(2 * n)
        same = a[:n]
        pairs = [
            (a[:n], a[n:]),
            (same, same),
            (a[:n], a[1 : n + 1]),
            (a[1 : n + 1], a[:n]),
            (a[:n], a[n - 1 : -1]),
            (a[:n], whole(n)),
            (a[:n][::-1], a[:n]),
            (a[::2], a[1::2]),
            (np.broadcast_to(a[3:4], n), a[:n]),
        ]
        agrees.on_each(function, pairs)


def test_arguments_of_different_dtypes_may_share_memory(agrees):
    def through_bits(values, bits):
        values[0] = 1.0
        bits[0] += 1
        for i in range(1, len(values)):
            bits[i] = bits[i - 1] + 1
            values[i] *= 2
        return values[0]

    values = np.ones(100)
    agrees(through_bits, values, values.view("int64"))


def test_an_invariant_read_sees_writes_through_another_argument(agrees):
    def accumulate(a, out):
        for i in range(len(a)):
            out[0] += a[i]

    a = whole(1000)
    agrees.on_each(accumulate, [(a, np.zeros(1)), (a, a[500:501]), (a, a[-1:])])


def test_an_argument_may_overlap_a_closure_value_or_a_member_of_a_tuple(agrees):
    table = np.zeros(LARGE)

    def from_table(out):
        for i in range(len(out)):
            out[i] = table[i] + 1

    def from_pair(pair):
        in_a_loop(pair[0], pair[1])

    agrees.compiled(from_table)(table[1:])
    assert_same(table, np.arange(float(LARGE)))
    agrees(from_pair, (table[:-1], table[1:]))


def test_an_array_that_overlaps_itself_is_written_in_order(agrees):
    def count(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] = a[i, j] * 0.5 + i

    agrees(count, sliding_window_view(whole(50_000), 4, writeable=True))
    agrees(count, as_strided(whole(4), (50_000, 4), (0, 8)))


def mix(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i, j] += a[i, j] * i - j
    out *= a
    return a + 1, a.sum(axis=0), a.sum(), a.ravel(), a[::-1, 1:]


@pytest.mark.usually_on("cpu", "cuda-double")
def test_every_layout_gives_the_same_answer(agrees):
    for shape in [(6, 5), (301, 203)]:
        sources, targets = layouts(*shape), layouts(*shape)
        agrees.on_each(mix, zip(sources, targets, strict=True))
        agrees.on_each(mix, zip(sources, reversed(targets), strict=True))


def test_broadcast_empty_and_single_element_arrays_work(agrees):
    cases = [(whole(*shape), whole(*shape)) for shape in [(0, 0), (0, 3), (3, 0), (1, 1), (4, 1)]]
    cases += [(np.broadcast_to(whole(*shape), (6, 5)), whole(6, 5)) for shape in [(5,), (6, 1)]]
    agrees.on_each(mix, cases)


def test_a_zero_dimensional_array_is_an_array_and_its_arithmetic_gives_scalars(agrees):
    def bump(a):
        before = a[()]
        a += 1
        a[...] = a * 2
        return a, before, a + 1, a.sum(), a.shape, a.ndim, float(a), a[None], np.sqrt(a)

    agrees(bump, np.array(3.0))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.zeros(20, [("tag", "i4"), ("value", "f8")])["value"],
        lambda: np.zeros(161, "uint8")[1:].view("float64"),
        lambda: np.zeros(20, np.dtype("float64").newbyteorder()),
        lambda: np.zeros(20, "float16"),
        lambda: np.zeros(20, "longdouble"),
        lambda: np.zeros(20, "object"),
    ],
    ids=["packed field", "unaligned", "byte-swapped", "float16", "longdouble", "object"],
)
def test_unusual_storage_is_right_or_refused(agrees, make):
    a = make()
    a[:] = np.arange(20)
    out = np.zeros(20)
    try:
        agrees.compiled(in_a_loop)(a, out)
    except (TypeError, ol.CompileError):
        return
    assert_same(out, np.arange(1.0, 21))


@pytest.mark.usually_on("cpu", "opencl")
def test_indices_and_counts_beyond_two_to_the_31_work(agrees):
    def ends(a):
        a[-1] = 7
        a[2**31 + 1] = 5
        for i in range(len(a) - 20, len(a) - 10):
            a[i] = 1
        return len(a), a[2**31 :].sum(), a.reshape(2, -1)[1, -1], a[:: 2**31 + 1].sum()

    def count(a):
        return a.size, a.sum()

    # The pages of `np.zeros` take no memory until they are touched.
    n = 2**31 + 100
    assert agrees.compiled(ends)(np.zeros(n, "int8")) == (n, 22, 7, 5)
    assert agrees.compiled(count)(np.broadcast_to(np.int8(1), n)) == (n, n)


def test_writing_a_read_only_array_raises_with_the_line(agrees):
    def write(case, a):
        if case == 0:
            a[0] = 1
        elif case == 1:
            a += 2
        elif case == 2:
            view = a[1:]
            view[:] = 3
        elif case == 3:
            np.negative(a, out=a)
        copy = a.copy()
        copy[0] = 5
        return copy, a[1:]

    for case, text in enumerate(["a[0] = 1", "a += 2", "view[:] = 3", "out=a"]):
        agrees(write, case, whole(4))
        assert_names_line(agrees(write, case, read_only(whole(4)), raises=ValueError), write, text)
    agrees(write, 4, read_only(whole(4)))


class Saturating(np.ndarray):
    def __add__(self, other):
        return np.minimum(np.asarray(self) + other, 1)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("wrap", [np.ma.masked_array, np.matrix, lambda a: a.view(Saturating)])
def test_subclasses_with_their_own_arithmetic_are_refused(agrees, wrap):
    def double(a):
        return a * a + 1

    def first(pair):
        return pair[0] * pair[0] + 1

    plain = whole(3, 3)
    unusual = wrap(plain)
    agrees(double, plain)
    with pytest.raises(TypeError, match=f"(?i){type(unusual).__name__[:6]}"):
        agrees.compiled(double)(unusual)
    with pytest.raises(TypeError):
        agrees.compiled(first)((unusual, 1))


def test_a_memory_mapped_file_is_plain_data(agrees, tmp_path):
    mapped = np.memmap(tmp_path / "values", "float64", "w+", shape=100)
    agrees.compiled(in_a_loop)(np.arange(100.0), mapped)
    mapped.flush()
    assert_same(np.fromfile(tmp_path / "values"), np.arange(1.0, 101))
    with pytest.raises(ValueError):
        agrees.compiled(in_a_loop)(np.zeros(100), np.memmap(tmp_path / "values", "float64", "r"))


def test_a_returned_argument_is_the_same_object_and_a_view_shares_its_memory(agrees):
    def parts(a, b, first):
        fresh = a + b
        chosen = a if first else b
        return a, chosen, a[1:], a.T, b[::-1, 2], np.asarray(b), a.copy(), fresh, fresh, fresh[0]

    for first in (True, False):
        agrees(parts, whole(3, 4), whole(3, 4), first)
        agrees(parts, *layouts()[1:3], first)


def test_of_two_equal_views_the_one_returned_is_the_one_named(agrees):
    a = whole(5)
    agrees.on_each(lambda first, second: second, [(a[:], a[:]), (whole(0), whole(0))])


def test_a_returned_view_keeps_its_memory_alive_and_then_lets_it_go(agrees):
    def tails(a):
        return a[1:], (a * 2)[1:]

    a = np.arange(float(LARGE))
    owner = weakref.ref(a)
    of_argument, of_local = agrees.compiled(tails)(a)
    del a
    agrees.compiled(tails)(np.zeros(LARGE))
    gc.collect()
    assert owner() is not None
    assert_same((of_argument, of_local), tails(np.arange(float(LARGE))))
    del of_argument
    gc.collect()
    assert owner() is None


def test_calls_leave_reference_counts_unchanged_even_when_they_raise(agrees):
    def pick(a, i):
        return a, a[1:], a[i]

    compiled, a = agrees.compiled(pick), whole(5)
    compiled(a, 0)
    gc.collect()
    before = sys.getrefcount(a)
    for _ in range(50):
        compiled(a, 0)
        with pytest.raises(IndexError):
            compiled(a, 5)
    gc.collect()
    assert sys.getrefcount(a) == before
