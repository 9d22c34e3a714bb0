"""Range analysis proves what loops need, and nothing that is false."""

import itertools
import random

import pytest

from offloom.analysis.context import in_order
from offloom.analysis.facts import Facts
from offloom.ir import make
from offloom.ir.evaluation import operator_for
from offloom.ir.make import ONE, ZERO, add, at_most, const, less, mul, sub, within
from offloom.ir.nodes import Assign, Const, If, Loop, Op, Var
from offloom.ir.types import BOOL, INDEX, ScalarType
from offloom.support.span import NOWHERE
from tests.harness import compiled, numbers

VALUES = range(-4, 7)
_BINARY = ["add", "add", "sub", "sub", "mul", "min", "max", "floordiv", "mod", "and", "or", "xor"]


def evaluate(expr, values):
    if not isinstance(expr, Op):
        return expr.value if isinstance(expr, Const) else values[expr]
    operator = operator_for(expr.name, expr.args[-1].type, expr.type)
    return operator(*(evaluate(arg, values) for arg in expr.args))


def random_integer(draw, variables, depth):
    if depth == 0 or draw.random() < 0.25:
        return draw.choice([*variables, *variables, const(draw.randint(-3, 6))])
    left, right = (random_integer(draw, variables, depth - 1) for _ in range(2))
    match draw.choice(["binary"] * 8 + ["constant"] * 3 + ["unary", "select", "narrow"]):
        case "binary":
            return make.op(draw.choice(_BINARY), left, right)
        case "constant":
            name = draw.choice(["mul", "floordiv", "mod", "shl", "shr"])
            return make.op(name, left, const(draw.randint(1, 4)))
        case "unary":
            return make.op(draw.choice(["neg", "abs", "not"]), left)
        case "select":
            return make.select(random_condition(draw, variables, 0), left, right)
    narrow = draw.choice([ScalarType.I8, ScalarType.U8])
    return make.cast(mul(make.cast(left, narrow), const(draw.choice([1, 30]), narrow)), INDEX)


def random_condition(draw, variables, depth):
    if depth and draw.random() < 0.15:
        parts = (random_condition(draw, variables, depth - 1) for _ in range(2))
        joined = make.op(draw.choice(["and", "or"]), *parts)
        return draw.choice([joined, make.negate(joined)])
    sides = (random_integer(draw, variables, depth) for _ in range(2))
    return make.op(draw.choice(["lt", "lt", "le", "le", "eq", "ne"]), *sides)


def tight_claims(value, found):
    """Bounds that just hold of the values found, and bounds that just fail."""
    low, high = min(found), max(found)
    yield from ((at_most(const(low + step), value), not step) for step in (0, 1))
    yield from ((at_most(value, const(high - step)), not step) for step in (0, 1))


@pytest.mark.parametrize("seed", range(4))
def test_nothing_false_is_proved(seed):
    draw, proved = random.Random(seed), 0
    for _ in range(60):
        facts, variables = Facts(), [Var(name, INDEX) for name in "abc"]
        for variable in variables:
            facts.bound(variable, VALUES[0], VALUES[-1])
        points = itertools.product(VALUES, repeat=len(variables))
        points = [dict(zip(variables, point, strict=True)) for point in points]
        for _ in range(3):
            premise = random_condition(draw, variables, draw.choice([0, 1]))
            if remaining := [point for point in points if evaluate(premise, point)]:
                facts.learn(premise)
                points = remaining
        for _ in range(8):
            value = random_integer(draw, variables, draw.choice([1, 2, 3]))
            found = [evaluate(value, point) for point in points]
            low, high = facts.interval(value)
            assert low <= min(found) and max(found) <= high, value
            simple = facts.simplify(value)
            assert [evaluate(simple, point) for point in points[:20]] == found[:20], value
            for claim, is_true in tight_claims(value, found):
                assert is_true or not facts.proves(claim), claim
                proved += is_true and facts.proves(claim)
            if facts.proves(claim := random_condition(draw, variables, 2)):
                assert all(evaluate(claim, point) for point in points), claim
    assert proved > 400


@pytest.mark.parametrize("seed", range(2))
def test_what_is_expected_holds_wherever_the_guards_do(seed):
    draw, guarded = random.Random(seed), 0
    for _ in range(300):
        facts, (n, m, i) = Facts(speculate=True), (Var(name, INDEX) for name in "nmi")
        samples = {n: draw.choice(VALUES), m: draw.choice(VALUES)}
        for parameter, sample in samples.items():
            facts.declare(parameter, sample)
        facts.count(i, ZERO, n)
        claims = (random_condition(draw, [n, m, i], draw.choice([1, 2])) for _ in range(3))
        expected = [claim for claim in claims if facts.expects(claim)]
        assert all(evaluate(guard, samples) for guard in facts.guards)
        guarded += bool(expected and facts.guards)
        for values in itertools.product(VALUES, repeat=2):
            point = dict(zip((n, m), values, strict=True))
            if all(evaluate(guard, point) for guard in facts.guards):
                for claim, index in itertools.product(expected, range(point[n])):
                    assert evaluate(claim, point | {i: index}), claim
    assert guarded > 100


def test_a_flat_subscript_is_within_the_product_of_the_extents():
    facts, (n, m, i, j) = Facts(), (Var(name, INDEX) for name in "nmij")
    facts.count(i, ZERO, n)
    facts.count(j, ZERO, m)
    flat = add(mul(i, m), j)
    assert facts.proves(within(flat, ZERO, mul(n, m)))
    assert not facts.proves(within(flat, ZERO, sub(mul(n, m), ONE)))


@pytest.mark.parametrize(
    "around",
    [
        lambda body: If(Var("c", BOOL), body, (), NOWHERE),
        lambda body: Loop(Var("i", INDEX), ZERO, ONE, body, NOWHERE),
    ],
)
def test_a_statement_that_is_stepped_over_ends_facts_about_what_it_assigns(around):
    facts, k = Facts(), Var("k", INDEX, mutable=True)
    facts.learn(less(k, const(5)))
    body = [around((Assign(k, const(9), NOWHERE),)), around(())]
    assert [facts.proves(less(k, const(5))) for _ in in_order(body, facts)] == [True, False]


def test_no_element_is_read_early_on_the_word_of_a_test_that_is_out_of_date():
    def skip(a, b):
        k = 0
        while k < len(a):
            if b[k] < 100:
                b[k] = 1
                k += 20
            j = k
            for i in range(len(b)):
                if j >= 0 and b[i] > 1000:
                    b[i] = a[j]
            k += 1

    compiled(skip, numbers(9), numbers(9))
