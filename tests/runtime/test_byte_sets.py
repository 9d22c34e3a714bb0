"""The device library's sets of bytes agree with plain masks, and stay small."""

import ctypes
import operator

import numpy as np
import pytest

from offloom.runtime.support_library import SOURCE_FOLDER
from offloom.runtime.toolchain import Build, find_toolchain

HARNESS = """
#include <stdlib.h>
#include <string.h>
#include "offloom.h"
enum { MOST_AXES = 64 };
typedef struct { ol_index size; } Dtype;
typedef struct { char *data; int ndim; ol_index *shape, *strides; Dtype *dtype; } Array;
#include "device/byte_sets.c"
#include "device/sections.c"

Set set;
static Set operand, scratch;

void apply(int operation, ol_index start, ol_index width, int ndim, const ol_axis *axes) {
    Section section;
    section_from_axes(&section, start, width, ndim, axes);
    set_from_section(&operand, &section, &scratch);
    if (operation != INTERSECTION) {
        change(&set, operation, &operand, &scratch);
    } else {
        scratch.count = 0;
        if (operand.count)
            intersect(&scratch, &set, &operand);
        copy_set(&set, &scratch);
    }
}

int uniform(ol_index start, ol_index stop, int inside) {
    return is_uniform(&set, start, stop, inside);
}
"""
DIFFERENCE, INTERSECTION, UNION = 2, 8, 14
ON_MASKS = {DIFFERENCE: operator.gt, INTERSECTION: operator.and_, UNION: operator.or_}
Index = ctypes.c_int64


class ByteSet:
    def __init__(self, path):
        self._library = ctypes.CDLL(path)
        self._fields = (Index * 2).in_dll(self._library, "set")

    def clear(self):
        self._fields[1] = 0

    def apply(self, operation, start, width, *axes):
        """Each axis is (first, last, extent, stride)."""
        words = (Index * (4 * len(axes)))(*(word for axis in axes for word in axis))
        self._library.apply(operation, Index(start), Index(width), len(axes), words)

    def is_uniform(self, start, stop, inside):
        return bool(self._library.uniform(Index(start), Index(stop), inside))

    @property
    def combs(self):
        address, count = self._fields
        return [tuple(comb) for comb in (Index * 4 * count).from_address(address)]


@pytest.fixture(scope="module")
def bytes_(tmp_path_factory, system_tool):
    system_tool("cc")
    path = tmp_path_factory.mktemp("sets") / "sets.so"
    flags = ["-O1", f"-I{SOURCE_FOLDER}", "-x", "c", "-"]
    path.write_bytes(Build(find_toolchain(), flags, str(path)).finish(HARNESS))
    return ByteSet(str(path))


def random_section(rng, strides):
    axes = []
    for _ in range(rng.integers(4)):
        extent = int(rng.integers(1, 9))
        first, last = sorted(map(int, rng.integers(-1, extent + 1, 2)))
        axes.append((first, last, extent, int(rng.choice(strides) * rng.choice([1, 1, -1]))))
    return int(rng.integers(3000, 3100)), int(rng.choice([1, 1, 2, 4])), axes


def mask_of(start, width, axes):
    places = start + np.arange(width)
    for first, last, extent, stride in axes:
        steps = np.arange(max(first, 0), min(last, extent - 1) + 1)
        places = np.add.outer(places, steps * stride * width).ravel()
    return np.bincount(places, minlength=6200) > 0


@pytest.mark.parametrize("strides", [(1, 12), (0, 1, 2, 3, 5, 7, 30), (1, 4, 24)])
def test_sets_agree_with_masks(bytes_, strides):
    rng = np.random.default_rng(0)
    for _ in range(150):
        bytes_.clear()
        expected = mask_of(0, 0, [])
        for operation in rng.choice([UNION] * 6 + [DIFFERENCE] * 4 + [INTERSECTION], 12).tolist():
            start, width, axes = random_section(rng, strides)
            bytes_.apply(operation, start, width, *axes)
            expected = ON_MASKS[operation](expected, mask_of(start, width, axes))

            actual, end = np.zeros_like(expected), -1
            for start, width, pitch, count in bytes_.combs:
                assert start > end and width > 0 and (count == 1 or pitch > width)
                for tooth in range(count):
                    actual[start + tooth * pitch :][:width] = True
                end = start + (count - 1) * pitch + width
            assert (actual == expected).all()
            start, length = int(rng.integers(2980, 3120)), int(rng.integers(1, 9))
            for inside in (False, True):
                uniform = (expected[start:][:length] == inside).all()
                assert bytes_.is_uniform(start, start + length, inside) == uniform


def test_the_size_of_a_matrix_costs_nothing(bytes_):
    n = 2**28

    def block(operation, rows, columns):
        bytes_.apply(operation, 0, 8, (*rows, n, n), (*columns, n, 1))

    bytes_.clear()
    block(UNION, (0, n), (0, n))
    block(DIFFERENCE, (1, n - 2), (1, n - 2))
    assert len(bytes_.combs) == 3
    block(INTERSECTION, (0, n), (0, 0))
    block(UNION, (0, n), (1, 1))
    assert bytes_.combs == [(0, 16, 8 * n, n)]
    bytes_.apply(DIFFERENCE, 0, 8, (0, 1, 2, n * (n - 1)), (0, n, n, 1))
    assert bytes_.combs == [(8 * n, 16, 8 * n, n - 2)]
