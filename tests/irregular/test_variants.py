"""Each way of sharing out rows of uneven lengths gives the undecorated result."""

import numpy as np
import pytest

import offloom as ol
from offloom.support.schedule import VARIANTS
from tests import targets
from tests.comparison import Agreement
from tests.irregular import shapes


def product(starts, columns, values, x):
    y, norm = np.empty(len(starts) - 1), 0.0
    for i in range(len(y)):
        total = 0.0
        for j in range(starts[i], starts[i + 1]):
            total += values[j] * x[columns[j]]
        y[i] = total
        norm += int(total) % 3
    return y, norm


def scatter(starts, columns, values, x):
    scaled, sums, most, edges = np.zeros(len(values)), np.zeros(len(x)), np.zeros(len(x)), 0
    for i in ol.prange(len(x)):
        if x[i] > 1:
            highest = 0.0
            for j in range(starts[i], starts[i + 1]):
                scaled[j] = values[j] * x[i]
                sums[columns[j]] += x[i]
                highest = max(highest, float(values[j]))
                edges += 1
            most[i] = highest
    return scaled, sums, most, edges


def claim(starts, columns, values, x):
    owners, tickets, found = np.zeros(len(x), np.int32), np.zeros(2, np.int32), []
    for i in ol.prange(len(x)):
        if ol.atomic.add(tickets, i % 2, 1) >= 0 and tickets[0] >= 0:
            for j in ol.prange(starts[i], starts[i + 1]):
                if ol.atomic.exchange(owners, columns[j], 1) == 0:
                    found.append(columns[j])
    return owners, tickets, np.sort(np.array(found, np.int64))


def arguments(name, n):
    m = shapes.matrix(name, n)
    return m.indptr, m.indices, m.data, np.arange(n) % 7.0


def assert_same(mine, theirs):
    for own, other in zip(mine, theirs, strict=True):
        np.testing.assert_array_equal(own, other)


@pytest.mark.parametrize("variant", [None, *VARIANTS])
@pytest.mark.parametrize("function", [product, scatter, claim])
@pytest.mark.usually_on("cpu", "opencl")
def test_on_every_shape(device, function, variant):
    compiled = ol.jit(function, device=device, variant=variant)
    for name in shapes.NAMES:
        given = arguments(name, 20_000 if device == "cpu" else 150 if device == "opencl" else 40)
        assert_same(compiled(*given), function(*given))
    given = np.zeros(1, np.int32), np.zeros(0, np.int32), np.zeros(0), np.zeros(0)
    assert_same(compiled(*given), function(*given))


def test_a_single_long_row_that_appends(device):
    n = 100_000 if device == "cpu" else 300
    given = np.array([0, n]), np.zeros(n, int), np.zeros(n), np.zeros(1)
    assert_same(ol.jit(claim, device=device)(*given), claim(*given))


@pytest.mark.parametrize("variant", [None, *VARIANTS])
@pytest.mark.usually_on("cpu", "opencl", targets.DOUBLE)
def test_rows_that_are_wrong(device, variant):
    compiled = ol.jit(product, device=device, variant=variant)
    starts, columns, values, x = arguments("power law", 40)
    starts[[3, 20]] = starts[[20, 3]]
    assert_same(compiled(starts, columns, values, x), product(starts, columns, values, x))
    starts[-1] += 1
    with pytest.raises(IndexError, match="test_variants"):
        compiled(starts, columns, values, x)


def variant_of(function, *given, device, **options):
    remarks = ol.jit(function, **options).explain(*given, device=device).to_dict()["remarks"]
    return [r["message"] for r in remarks if r["kind"] == "variant"]


@pytest.mark.parametrize(
    ("lengths", "chosen"),
    [
        ([4] * 9999, "lane"),
        ([40] * 99_999, "warp"),
        ([2000] * 999, "group"),
        ([9999, *[2] * 999], "merge"),
    ],
)
def test_explain_shows_the_choice(lengths, chosen):
    starts = np.r_[0, np.cumsum(lengths)]
    given = starts, np.zeros(starts[-1], int), np.zeros(starts[-1]), np.zeros(1)
    with targets.compiling(**targets.H100):
        (message,) = variant_of(product, *given, device="cuda")
    assert message.startswith(f"{chosen}: ") and f"{len(lengths):,} rows" in message


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_forced_variant_is_used_or_the_reason_is_given(device, variant):
    given = arguments("grid", 25)
    assert variant_of(scatter, *given, device=device, variant=variant)[0].startswith(variant)

    def row_sums(starts, values, sums):
        for i in range(len(sums)):
            sums[i] = 0
            for j in range(starts[i], starts[i + 1]):
                sums[i] += values[j]

    exact = variant_of(row_sums, given[0], *given[2:], device=device, variant=variant, exact=True)
    assert variant == "lane" or any("runs in order" in message for message in exact)


def test_rows_gather_in_simd_lanes_once_their_indices_are_tested():
    def weights(starts, columns, names, x):
        y = np.empty(len(starts) - 1)
        for i in range(len(y)):
            total = 0.0
            for j in range(starts[i], starts[i + 1]):
                total += np.exp(-((x[names[columns[j]]] - x[i]) ** 2))
            y[i] = total
        return y

    starts, x = np.array([0, 0, 3, 11, 50, 400]), np.linspace(0, 1, 9)
    columns, names = np.arange(400) % 40 - 20, np.arange(20) % 18 - 9
    assert "tests its indices first" in str(ol.jit(weights).explain(starts, columns, names, x))
    agrees = Agreement("cpu")
    agrees(weights, starts, columns, names, x, rtol=1e-14)
    agrees(weights, starts, np.r_[columns[:-1], 2**40], names, x, raises=IndexError)
    agrees(weights, starts, columns, np.r_[names[:-1], -(2**40)], x, raises=IndexError)


def test_an_unknown_variant_is_refused():
    with pytest.raises(ValueError, match="lane, warp, group, queues, merge"):
        ol.jit(product, variant="wrap")
