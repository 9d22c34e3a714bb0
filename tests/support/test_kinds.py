import collections
import enum
import functools
import math
import os
import subprocess
import sys

import numpy as np
import pytest

import offloom as ol
from offloom.support import boundary as b
from offloom.support.kinds import MISSING, follow, kind_of, passed_values, same_kind

GRID = np.zeros((4, 6))


@pytest.mark.parametrize(
    ("array", "order", "layout"),
    [
        (GRID, (0, 1), "dense"),
        (GRID.T, (1, 0), "dense"),
        (GRID[:1].T, (0, 1), "dense"),
        (GRID.T[:0], (0, 1), "dense"),
        (GRID[::-1, 1:], (0, 1), "rows"),
        (GRID[:, :1], (0, 1), "rows"),
        (GRID[:, ::2].T, (1, 0), "strided"),
        (np.zeros((2, 3, 4)).transpose(1, 0, 2), (1, 0, 2), "dense"),
        (np.broadcast_to(GRID[0], (3, 6)), (0, 1), "rows"),
        (np.lib.stride_tricks.as_strided(GRID, (3, 3), (8, 8)), (0, 1), "overlapping"),
        (np.zeros(()), (), "dense"),
    ],
)
def test_an_array_is_described_by_its_order_and_layout(array, order, layout):
    kind = kind_of(array)
    assert (kind.order, kind.layout) == (order, layout)
    [passed] = passed_values(array, kind)
    assert passed.shape == array.transpose(order).shape


def test_a_complex_array_passes_a_real_view():
    array = np.array([[1 + 2j, 3 + 4j], [5j, 6]]).T
    [passed] = passed_values(array, kind_of(array))
    assert passed.tolist() == [[[1, 2], [3, 4]], [[0, 5], [6, 0]]]
    assert np.shares_memory(passed, array)


def test_a_mixed_list_passes_an_array_for_each_kind_and_their_positions():
    items = [1, 2.5, 3]
    arrays = passed_values(items, kind_of(items))
    assert [array.tolist() for array in arrays] == [[0, 2.5, 0], [1, 0, 3], [1, 0, 1]]


def test_only_exact_number_types_are_numbers():
    assert kind_of(np.float64(1)) == b.NumberKind("float64", python=False)
    assert kind_of(np.longlong(1)) == kind_of(np.int64(1))
    assert isinstance(kind_of(enum.IntEnum("Colour", "RED").RED), b.KnownKind)
    assert kind_of(2**70, fixed=True) == b.ConstantKind(str(2**70))


@pytest.mark.parametrize(
    "obj", [np.ma.zeros(1), np.zeros(1, "f2"), np.zeros(1, ">i4"), np.float16(1), np.array(["a"])]
)
def test_unsupported_data_is_refused_with_advice(obj):
    with pytest.raises(TypeError, match=r"convert|pass"):
        kind_of(obj)


def test_library_functions_are_known_but_a_users_wrapper_is_not():
    for known in (np, np.sum, np.ones, np.sin, math.sin, len, ol.prange, float):
        assert isinstance(kind_of(known), b.KnownKind)
    assert isinstance(kind_of(functools.wraps(np.ones)(lambda: 0)), b.FunctionKind)


def test_the_order_of_fields_is_part_of_a_class():
    first, second = (collections.namedtuple("Point", names)(1, 2) for names in ("x y", "y x"))
    assert kind_of(first) != kind_of(second)


def test_kinds_of_different_classes_are_never_the_same():
    assert not same_kind(kind_of(dict), kind_of({}))


def test_a_digest_is_the_same_in_every_process():
    text = "from offloom.support.kinds import *; print(kind_of(lambda x: x in {'a', 'b', 'c'}))"
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", text], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(digests) == 1


def test_following_finds_built_ins_unwraps_jit_and_reports_absence():
    def function():
        return later

    assert follow("cell", function, 0) is MISSING
    later = ol.jit(function)
    assert follow("cell", function, 0) is function
    assert follow("global", function, "len") is len
    assert follow("global", function, "absent") is MISSING
    assert follow("attribute", GRID, "absent") is follow("item", (), 0) is MISSING
