import pytest

from tests.mapping.offload import COMPILER, Toolchain


@pytest.fixture(scope="session")
def toolchain(system_tool, tmp_path_factory):
    return Toolchain(tmp_path_factory.mktemp("offload"), system_tool(COMPILER))
