"""Threads share a sort by a pivot, whatever the keys look like."""

import numpy as np
import pytest

from offloom.library import host_sorting


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_a_shared_sort_is_numpys(threads, monkeypatch):
    for name, value in {
        "_LEAST_SHARED": 8,
        "_LEAST_SPLIT": 16,
        "_SAMPLES": 7,
        "_PIECE": 50,
    }.items():
        monkeypatch.setattr(host_sorting, name, value)
    monkeypatch.setattr(host_sorting.settings, "threads", lambda: threads)
    noise = np.random.default_rng(threads).normal(size=1001)
    holes = [np.where(noise > level, np.nan, noise) for level in (1, -1, -9)]
    steps = (noise > 1).astype(np.int32), np.ones(500), np.arange(999), np.arange(999.0)[::-3]
    for keys in (noise, *holes, *steps, noise.reshape(7, 143), noise.round() + 1j * noise):
        before = keys.copy()
        np.testing.assert_array_equal(host_sorting.sort(keys, -1, None), np.sort(keys))
        np.testing.assert_array_equal(
            host_sorting.argsort(keys, -1, None), keys.argsort(stable=True)
        )
        np.testing.assert_array_equal(keys, before)
