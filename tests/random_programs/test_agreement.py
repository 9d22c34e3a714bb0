"""Random programs do the same undecorated, interpreted and compiled.

RANDOM_PROGRAMS sets how many are tried (each device has a fifth as many of its own), and
RANDOM_PROGRAMS_SEED which.
"""

import itertools
import math
import os

import hypothesis
import pytest
from hypothesis import strategies

from offloom.driver.compiler import PASSES
from offloom.ir.printer import show
from tests.harness import Interpreted
from tests.random_programs.generator import generate
from tests.random_programs.judge import imported
from tests.random_programs.trial import try_seed
from tests.targets import NAMES

USUAL_COUNT, USUAL_SEED = 48, 5
COUNT = int(os.environ.get("RANDOM_PROGRAMS", USUAL_COUNT))
SEED = int(os.environ.get("RANDOM_PROGRAMS_SEED", USUAL_SEED))
SHARDS = 8
"""Tests that `pytest -n` can spread over processes."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("random_programs")


def seeds_of(shard, count, seed):
    first, seeds = (seed * SHARDS + shard) << 32, []

    @hypothesis.seed(first)
    @hypothesis.settings(
        max_examples=math.ceil(count / SHARDS),
        phases=[hypothesis.Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.integers(0, 2**32 - 1))
    def draw(drawn):
        seeds.append(first + drawn)

    draw()
    return seeds


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_programs_show_no_difference(shard, folder):
    for seed in seeds_of(shard, COUNT, SEED):
        if failure := try_seed(seed, folder, reduced=True):
            pytest.fail(f"this module shows a difference:\n\n{failure.reproducer()}", pytrace=False)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_programs_show_no_difference_on_a_device(shard, folder, accelerator, request):
    engines = [request.node.callspec.params["accelerator"]]
    for seed in seeds_of(shard, COUNT // 5, SEED + NAMES.index(*engines)):
        if failure := try_seed(seed, folder, engines, reduced=True):
            pytest.fail(f"this module shows a difference:\n\n{failure.reproducer()}", pytrace=False)


def passes_that_change(program, folder):
    """Their positions, since a pass may run twice."""
    path = folder / f"{program.name}.py"
    path.write_text(program.source())
    with imported(path) as module:
        interpreted = Interpreted(module.FUNCTION, exact=module.EXACT)
        stages = interpreted.version_for(*module.CALLS[0]()).stages
    texts = itertools.pairwise(show(function) for _, function in stages)
    return {position for position, (before, after) in enumerate(texts) if before != after}


def test_every_pass_changes_some_program_of_the_usual_run(folder):
    idle = set(range(len(PASSES)))
    for shard in range(SHARDS):
        for seed in seeds_of(shard, USUAL_COUNT, USUAL_SEED):
            idle -= passes_that_change(generate(seed), folder) if idle else set()
    assert [PASSES[position].__name__ for position in sorted(idle)] == []
