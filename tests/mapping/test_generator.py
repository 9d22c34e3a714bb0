import pytest

from tests.mapping.generator import generate
from tests.mapping.trial import compare


def test_a_seed_always_gives_the_same_program():
    assert generate(3) == generate(3) != generate(4)


@pytest.mark.parametrize("seed", [1, 6])
def test_a_program_is_right_when_every_kernel_maps_its_arrays_both_ways(toolchain, seed):
    program = generate(seed, mapped=1)
    assert compare(program.source, program, toolchain).kind == "right"


def test_a_program_is_wrong_when_nothing_is_copied_back(toolchain):
    program = generate(1, mapped=1)
    assert compare(program.source.replace("tofrom:", "to:"), program, toolchain).kind == "wrong"
