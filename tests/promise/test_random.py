"""NumPy's own stream is drawn in order, and `ol.random` gives the same bits everywhere."""

import copy
import math
import threading
import types

import numpy as np
import pytest
from numpy.random import default_rng, randn

import offloom as ol
from tests.comparison import assert_same_run, run
from tests.harness.interpreted import interpret
from tests.harness.structure import compiled


@pytest.fixture
def draws_alike(device):
    """Compares results, and what the generators give next, after starting from equal states."""

    def compare(function, *arguments, version=None):
        version = version or ol.jit(device=device)(function)

        def observed(callee):
            def call():
                np.random.seed(7)
                own = copy.deepcopy(arguments)
                try:
                    result = callee(*own)
                except (ValueError, IndexError) as error:
                    result = type(error).__name__
                later = [g.normal() for g in (np.random, *own) if hasattr(g, "normal")]
                return result, later, [a for a in own if isinstance(a, np.ndarray | list)]

            return run(call, ())

        expected = observed(function)
        assert expected.error is None
        assert_same_run(observed(version), expected)

    return compare


def single_draws(rng, n):
    out = np.empty((n, 4))
    for i in range(n):
        rng.random()
        out[i] = rng.normal(1, i), rng.uniform(-1, 2), rng.exponential(2), rng.poisson(i * 7)
    return out, rng.standard_normal(), rng.gamma(0.5), rng.binomial(9, 0.3), rng.choice(n)


@pytest.mark.parametrize(
    "rng", [default_rng(1), np.random.Generator(np.random.Philox(1)), np.random.RandomState(1)]
)
def test_single_draws_follow_the_stream(draws_alike, rng):
    draws_alike(single_draws, rng, 5)


def test_many_normal_numbers_follow_the_stream(draws_alike):
    def numbers(rng, n):
        return np.array([rng.standard_normal() for _ in range(n)])

    draws_alike(numbers, default_rng(9), 100_000)


def test_the_interpreter_draws_alike(draws_alike):
    rng = np.random.RandomState(1)
    draws_alike(single_draws, rng, 2, version=lambda *given: interpret(single_draws, *given))


def test_single_draws_need_no_python():
    def walk(rng, n):
        x = 0.0
        for _ in ol.prange(n):
            x += rng.random() + rng.normal() + rng.integers(6) + randn() + np.random.randint(1, 7)
        return x

    report = ol.jit(walk).explain(default_rng(0), 10**6).to_dict()
    assert "services->call" not in report["source"].partition("for (")[2]
    assert "parallel" not in {remark["kind"] for remark in report["remarks"]}


def test_integers(draws_alike, device):
    def dice(rng, n):
        new = rng.integers(n), rng.integers(-n, n, endpoint=True), rng.integers(9, dtype=np.uint8)
        old = np.random.randint(n), np.random.randint(-n, 3, dtype=np.int64)
        return new, old, rng.integers(0, n, (2, 3)), np.random.randint(5, size=3)

    version = ol.jit(device=device)(dice)
    for n in (1, 6, 2**32, 2**32 + 1, 2**62, 0):
        draws_alike(dice, default_rng(2), n, version=version)


def test_arrays_and_single_draws_share_one_stream(draws_alike):
    def mixed(rng, a, items):
        first = randn(), np.random.randn(2, 2), np.random.rand(), np.random.normal(a, 2.0)
        np.random.shuffle(items)
        rng.shuffle(a)
        picks = rng.choice(a), rng.choice(a, 3, replace=False), np.random.choice(a, p=a / a.sum())
        rng.random(out=a)
        vectors = rng.multivariate_normal([0, 1], np.eye(2), 3), rng.multinomial(5, [0.5, 0.5])
        narrow = rng.random(dtype=np.float32), rng.standard_normal(3, np.float32)
        return first, picks, vectors, narrow, rng.permutation(5), np.random.permutation(a)

    draws_alike(mixed, default_rng(3), np.arange(1.0, 6.0), [1, 2, 3, 4])


def test_seeding_and_new_generators(draws_alike):
    def seeded(seed):
        np.random.seed(seed)
        total, rng = randn(), default_rng(seed)
        for trial in range(3):
            total += rng.random() + np.random.RandomState([seed, trial]).randn()
            rng = np.random.default_rng(trial)
        return total, rng.normal(size=2)

    draws_alike(seeded, 11)


def test_a_new_generator_can_be_returned():
    @ol.jit
    def started(seed):
        rng = default_rng(seed)
        rng.random()
        return rng

    assert started(5).random() == default_rng(5).random(2)[1]


def test_generators_are_found_anew_at_each_call():
    holder = types.SimpleNamespace()

    @ol.jit
    def pair():
        return holder.rng.random(), holder.draw()

    for seed, name in ((1, "random"), (2, "normal")):
        holder.rng, twin = default_rng(seed), default_rng(seed)
        holder.draw = getattr(holder.rng, name)
        assert pair() == (twin.random(), getattr(twin, name)())


def test_the_state_is_right_after_an_exception(draws_alike):
    def overrun(rng, a, scale):
        for i in range(9):
            a[i] = rng.normal(0, scale) + randn()

    draws_alike(overrun, default_rng(4), np.zeros(3), -1.0)
    draws_alike(lambda rng, n: overrun(rng, np.zeros(n), 1.0), default_rng(4), 3)


def test_threads_take_turns_at_a_shared_generator():
    @ol.jit
    def consume(first, second):
        for _ in range(100_000):
            first.random(), second.random()

    a, b, twin = (np.random.RandomState(0) for _ in range(3))
    threads = [threading.Thread(target=consume, args=pair) for pair in ((a, b), (b, a)) * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert a.random() == b.random() == twin.random(400_001)[-1]


# --- ol.random ---


@pytest.mark.parametrize(
    ("seed", "counter", "stream", "expected"),
    [
        (0, 0, 0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (2**64 - 1, 2**64 - 1, 2**64 - 1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            0x299F31D0A4093822,
            0x85A308D3243F6A88,
            0x0370734413198A2E,
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_the_published_vectors_of_philox(seed, counter, stream, expected):
    """From `kat_vectors` of Random123."""
    x0, x1, x2, x3 = (int(word, 16) for word in expected.split())

    def fraction(low, high):
        return (high >> 1 << 22 | low >> 10) / 2**53

    assert ol.random.uniform(seed, counter, stream=stream) == fraction(x0, x1)
    scaled = (x0 | x1 << 32 | x2 << 64 | x3 << 96) * (2**64 - 1) >> 128
    assert ol.random.integers(seed, counter, -(2**63), 2**63 - 1, stream=stream) == scaled - 2**63
    radius = math.sqrt(-2 * math.log(1 - fraction(x0, x1)))
    normal = radius * math.sin(math.pi * (fraction(x2, x3) - 0.5))
    assert ol.random.normal(seed, counter, stream=stream) == pytest.approx(normal, rel=1e-14)


def test_counters_give_the_same_bits_compiled(agrees):
    def numbers(seed, counters, n):
        out = np.empty(n)
        for i in range(n):
            out[i] = ol.random.normal(seed, i, 1, 2, stream=7) + ol.random.integers(seed, -i, 6)
        return out, ol.random.uniform(seed, counters, -1.0, counters), ol.random.uniform(seed, n)

    agrees(numbers, -5, np.arange(50_000).reshape(2, -1), 500)


def test_loops_over_counters_stay_parallel():
    def inside(n):
        hits = 0
        for i in range(n):
            hits += int(ol.random.normal(1, i) > ol.random.uniform(2, i))
        return hits

    loop = compiled(inside, 5).loop
    assert loop.parallel and loop.vector


def test_counter_based_distributions():
    counters = np.arange(200_000)
    normal = np.sort(ol.random.normal(3, counters))[::1000]
    assert max(abs(math.erfc(-x / 2**0.5) / 2 - n / 200) for n, x in enumerate(normal)) < 0.004
    assert np.ptp(np.bincount(ol.random.integers(3, counters, 4))) < 1000


def test_bad_arguments_for_counters(agrees):
    agrees(lambda: ol.random.uniform(1.5, 0), raises=TypeError)
    agrees(lambda n: ol.random.integers(1, 0, n), 0, raises=ValueError)
