"""Dataclasses, named tuples, methods and lists."""

from collections import namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import offloom as ol
from tests.comparison import assert_same
from tests.language.samples import whole


class Point(NamedTuple):
    x: float
    y: float = 0.0


Bounds = namedtuple("Bounds", "low high")


@dataclass(frozen=True, slots=True)
class Physics:
    step: float
    gravity: Point
    name: str = "earth"
    drag: float | None = None


@dataclass
class Particles:
    position: np.ndarray
    velocity: np.ndarray
    physics: Physics
    time: float = 0.0

    DIMENSIONS = 2

    @property
    def count(self):
        return len(self.position)

    @staticmethod
    def half(x):
        return x / 2

    def energy(self):
        return self.half((self.velocity**2).sum())

    def advance(self, steps=1):
        for _ in range(steps):
            self.velocity[:, 1] += self.physics.gravity.y * self.physics.step
            if self.physics.drag is not None:
                self.velocity[:] *= self.physics.drag
            self.position[:] += self.velocity * self.physics.step
        return self.energy(), self.count * self.DIMENSIONS, self.physics.name


class HeavyParticles(Particles):
    def energy(self):
        return (self.velocity**2).sum() * 8


def particles(cls=Particles, step=0.5, drag=None):
    return cls(whole(4, 2), whole(4, 2, seed=1), Physics(step, Point(0.0, -8.0), drag=drag))


def test_a_method_reads_fields_properties_and_other_methods(agrees):
    systems = [particles(), particles(step=0.25), particles(drag=0.5), particles(HeavyParticles)]
    agrees.on_each(Particles.advance, [(system, 3) for system in systems])


def test_a_function_calls_methods_and_returns_the_same_objects(agrees):
    def simulate(system):
        system.advance(steps=2)
        return system, system.position, system.physics

    agrees(simulate, particles())


def test_two_fields_may_be_one_array(agrees):
    system = particles()
    system.velocity = system.position
    agrees(Particles.advance, system, 2)


def test_a_decorated_method_sees_the_current_fields_of_each_instance(device):
    class Filter:
        def __init__(self, gain):
            self.gain = gain

        @ol.jit(device=device)
        def apply(self, a):
            return self.gain * a

    a, first, second = whole(3), Filter(2.0), Filter(3.0)
    assert_same((first.apply(a), second.apply(a=a)), (2 * a, 3 * a))
    first.gain = a
    assert_same(Filter.apply(first, a), a * a)


def test_an_in_place_operator_updates_an_array_field(agrees):
    def drift(system):
        system.position += system.velocity

    agrees(drift, particles())


def test_an_assignment_to_a_field_happens_or_is_refused(agrees):
    def tick(system):
        system.time += 1
        system.position = system.position + system.time

    agrees.or_stops(tick, particles())


def test_a_missing_field_stops_with_its_line(agrees):
    agrees.or_stops(lambda system: system.mass, particles())


def test_named_tuples_are_read_unpacked_built_and_returned(agrees):
    def clip(point, bounds):
        low, high = bounds
        moved = Point(y=min(max(point.y, low), high), x=point[0] + bounds.high)
        for _ in range(3):
            moved = Point(moved.y, moved.x + 1)
        return moved, Point(moved.x), Bounds(point, len(bounds))

    agrees.on_each(clip, [(Point(1.0, y), Bounds(0.0, 2.0)) for y in (-1.0, 1.5)])


def test_a_list_of_numbers_is_indexed_iterated_and_converted(agrees):
    def polynomial(coefficients, x, i):
        value = 0.0
        for c in reversed(coefficients):
            value = value * x + c
        return value, coefficients[i], len(coefficients), np.array(coefficients), coefficients

    cases = [([1.0, 2.0, 3.0], 0.1, i) for i in range(-4, 4)] + [([4.0], 2.0, 0), ([1, 2], 2.0, 1)]
    agrees.on_each(polynomial, [*cases, ([], 1.0, 0)], may_raise=IndexError)


def test_the_items_of_a_list_stay_python_numbers(agrees):
    def use(numbers, a):
        return a * numbers[0], 1 / numbers[1], numbers[2] % 2

    a = whole(2, dtype="float32")
    agrees.on_each(use, [([0.1, y, 3.0], a) for y in (2.0, 0.0)], may_raise=ZeroDivisionError)
    agrees(use, [0.1, 2, 2**53 + 1], a, general_type=True)


def test_a_write_to_a_list_argument_happens_or_is_refused(agrees):
    def overwrite(numbers):
        numbers[0] = numbers[1] * 2

    def extend(numbers):
        numbers.append(1.0)

    agrees.or_stops(overwrite, [1.0, 2.0])
    agrees.or_stops(extend, [1.0, 2.0])


def test_a_local_list_is_shared_by_its_names(agrees):
    def tally(keys):
        counts = [0] * 3
        alias = counts
        for key in keys:
            alias[key] += 1
        weights = [0.5, 1.5, 2.5]
        weights[0], weights[-1] = weights[-1], weights[0]
        return counts, weights, sum(counts), max(weights), 1.5 in weights, counts[::-1]

    agrees(tally, whole(20, dtype="int64", low=-3, high=3))


def test_a_list_grows_by_appending(agrees):
    def positives(a):
        found = []
        for i in range(len(a)):
            if a[i] > 0:
                found.append(i)
        return found, len(found), bool(found)

    agrees.on_each(positives, [(whole(n),) for n in (0, 1, 1000)])


def test_comprehensions_filter_nest_and_keep_their_variables_to_themselves(agrees):
    def build(a, n):
        i = 100
        squares = [i * i for i in range(n)]
        kept = [x / 2 for x in a if x > 0 if x != 5]
        pairs = [i * j for i in range(n) for j in range(i)]
        return squares, kept, pairs, i, [s + i for s in squares]

    agrees.on_each(build, [(whole(n), n) for n in (0, 1, 12)])


def test_comprehensions_make_arrays(agrees):
    def build(a, n):
        table = np.array([[i - j / 2 for j in range(n)] for i in range(n + 1)])
        return table, np.array([row.sum() for row in a]), np.array([row * 2 for row in a])

    agrees(build, whole(3, 4, dtype="float32"), 3)


def test_generator_expressions_feed_built_in_reductions(agrees):
    def summarise(a):
        return (
            sum(x * x for x in a),
            sum((i for i in range(len(a)) if a[i] > 0), 10),
            max(abs(x) for x in a),
            min(x + i for i, x in enumerate(a)),
            all(x > -9 for x in a),
            any(a[i] > -100 for i in range(len(a) + 5)),
        )

    agrees.on_each(summarise, [(whole(n),) for n in (0, 1, 50)], may_raise=ValueError)
