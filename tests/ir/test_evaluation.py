import itertools
import math

import numpy as np
import pytest

from offloom.ir.evaluation import operator_for
from offloom.ir.operations import MATH_FUNCTIONS
from offloom.ir.types import BOOL, F32, F64, I64, INDEX, OFFSET, SCALAR_TYPES, U64, WIDE

NUMBERS = [type_ for type_ in SCALAR_TYPES.values() if type_ not in (BOOL, INDEX, OFFSET, WIDE)]
COMMON = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "neg": np.negative}
COMMON |= {"abs": np.abs, "floordiv": np.floor_divide, "mod": np.remainder, "fmod": np.fmod}
INTEGER = {"shl": np.left_shift, "shr": np.right_shift, "not": np.invert, "xor": np.bitwise_xor}
FLOAT = {"div": np.divide, "sqrt": np.sqrt, "ceil": np.ceil, "nextafter": np.nextafter}


def edges(type_):
    if type_.is_float:
        values = [0.0, -0.0, 0.1, -0.5, -7.0, 3e38, 1e-45, math.inf, -math.inf, math.nan]
    else:
        values = [type_.wrap(n) for n in (0, 1, -1, 7, -7, 64, type_.lowest, type_.highest)]
    return np.array(values, type_.label)


@pytest.mark.parametrize("type_", NUMBERS, ids=repr)
def test_operators_agree_with_numpy_at_the_edges(type_):
    for name, ufunc in (COMMON | (FLOAT if type_.is_float else INTEGER)).items():
        for operands in itertools.product(edges(type_), repeat=ufunc.nin):
            with np.errstate(all="ignore"):
                expected = ufunc(*operands).item()
            found = operator_for(name, type_, type_)(*(number.item() for number in operands))
            assert repr(found) == repr(expected), (name, operands)


@pytest.mark.parametrize("type_", [F32, F64], ids=repr)
def test_math_functions_never_raise(type_):
    for name, arity in (MATH_FUNCTIONS | {"pow": 2, "fma": 3}).items():
        for operands in itertools.product(edges(type_).tolist(), repeat=arity):
            assert type(operator_for(name, type_, type_)(*operands)) is float


def test_min_and_max_keep_nan_and_the_second_zero():
    for name in ("min", "max"):
        choose = operator_for(name, F64, F64)
        assert repr([choose(math.nan, 1.0), choose(1.0, math.nan), choose(0.0, -0.0)]) == (
            "[nan, nan, -0.0]"
        )


def test_fma_and_casts_round_once():
    assert operator_for("fma", F64, F64)(1 + 2**-30, 1 - 2**-30, -1.0) == -(2**-60)
    assert operator_for("fma", F32, F32)(1 + 2**-12, 1 + 2**-12, 2**-80) == 1 + 2**-11 + 2**-23
    assert operator_for("cast", U64, F32)(2**60 + 2**36 + 1) == 2**60 + 2**37


def test_overflow_tests_are_exact():
    def fits(name, a, b):
        return operator_for(f"{name}_fits", I64, BOOL)(a, b)

    assert fits("pow", -2, 63) and fits("pow", -1, 2**62) and fits("shl", 0, 2**62)
    assert not (fits("pow", 2, 63) or fits("shl", 1, 63) or fits("mul", -1, -(2**63)))
