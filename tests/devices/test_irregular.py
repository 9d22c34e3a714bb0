"""Kernels for irregular work, small enough to run under Oclgrind and compute-sanitizer too.

`agrees` compiles as for another device, so it gets functions that no other test has in the cache.
"""

import numpy as np
import pytest

import offloom as ol
from tests.irregular import test_heap, test_recursion, test_variants


@pytest.mark.parametrize("variant", ["warp", "group", "queues", "merge"])
def test_ragged_rows(accelerator, variant):
    given = test_variants.arguments("star", 150 if variant in ("queues", "merge") else 12)
    compiled = ol.jit(test_variants.scatter, device=accelerator, variant=variant)
    test_variants.assert_same(compiled(*given), test_variants.scatter(*given))


def test_a_heap_that_must_grow(agrees):
    agrees(lambda *given: test_heap.churn(*given), 5, 17, 200)


def test_stacks(agrees):
    tree = test_recursion.tree(40)
    agrees(lambda *given: test_recursion.all_weights(*given), tree, np.arange(40))


def test_a_sort(agrees):
    agrees(lambda x: np.argsort(x, kind="stable"), np.arange(70) * 7 % 11)


def test_places_from_one_counter(agrees):
    def spans(lengths):
        end, owned = np.zeros(1, np.int32), np.zeros(lengths.sum(), np.int32)
        for i in ol.prange(len(lengths)):
            if i % 5 != 3 or lengths[i] > 0:
                first = ol.atomic.add(end, 0, lengths[i])
                owned[first : first + lengths[i]] += 1
        return end, owned

    agrees(spans, np.arange(300, dtype=np.int32) ** 2 % 3)


def test_a_thin_traversal_with_a_wide_step(agrees):
    def descend(starts):
        queue, tail = np.zeros(len(starts) - 1, np.int64), np.ones(1, np.int64)
        head, end, levels = 0, 1, 0
        while head < end:
            for i in ol.prange(head, end):
                for child in ol.prange(starts[queue[i]], starts[queue[i] + 1]):
                    queue[ol.atomic.add(tail, 0, 1)] = child
            head, end, levels = end, int(tail[0]), levels + 1
        return levels, queue.sum()

    agrees(descend, 1 + np.cumsum([0, 1, 2, 300, 0, 3, *[0] * 301, 1, 0]))
