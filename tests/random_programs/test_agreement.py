"""Random programs do the same undecorated, interpreted and compiled.

RANDOM_PROGRAMS sets how many are tried, and RANDOM_PROGRAMS_SEED which.
"""

import functools
import math
import os

import hypothesis
import pytest
from hypothesis import strategies

from tests.random_programs.trial import try_seed

COUNT = int(os.environ.get("RANDOM_PROGRAMS", "120"))
SEED = int(os.environ.get("RANDOM_PROGRAMS_SEED", "0"))
SHARDS = 8
"""Tests that `pytest -n` can spread over processes."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("random_programs")


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_programs_show_no_difference(shard, folder):
    # Hypothesis runs a failing example twice, and a race need not show again.
    attempt = functools.cache(lambda seed: try_seed(seed, folder, reduced=True))
    first = (SEED * SHARDS + shard) << 32

    @hypothesis.seed(first)
    @hypothesis.settings(
        max_examples=math.ceil(COUNT / SHARDS),
        phases=[hypothesis.Phase.generate],
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.integers(0, 2**32 - 1))
    def agrees(drawn):
        if failure := attempt(first + drawn):
            pytest.fail(f"this module shows a difference:\n\n{failure.reproducer()}", pytrace=False)

    agrees()
