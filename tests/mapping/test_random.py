import pytest

from tests.mapping.generator import generate
from tests.mapping.trial import try_program


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_is_mapped_rightly(toolchain, tmp_path, seed):
    verdict = try_program(generate(seed), toolchain, tmp_path)
    assert verdict.kind == "right", f"{verdict.kind}: {verdict.detail}"
