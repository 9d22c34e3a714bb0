import textwrap

import pytest

from tests.mapping.commands import written
from tests.mapping.offload import COMPILER, Toolchain
from tests.profiling.runs import PRELUDE, profile


@pytest.fixture(scope="session")
def build(system_tool, tmp_path_factory):
    """`build(folder, text)` gives the source and the binary, at `-O2 -g`."""
    toolchain = Toolchain(tmp_path_factory.mktemp("offload"), system_tool(COMPILER))

    def built(folder, text, name="program.c", flags=()):
        source = written(folder, PRELUDE + textwrap.dedent(text), name)
        program = toolchain.offloaded(source, flags=["-O2", "-g", *flags], monitored=False)
        return source, program.path

    return built


@pytest.fixture
def profiled(build, tmp_path):
    """Builds and profiles a program. With `logged`, the totals must be those of libomptarget."""

    def run(text, *arguments, name="program.c", flags=(), logged=True, **keywords):
        source, binary = build(tmp_path, text, name, flags)
        environment = {"LIBOMPTARGET_INFO": "32"} if logged else {}
        environment |= keywords.pop("environment", {})
        result = profile(tmp_path, binary, *arguments, environment=environment, **keywords)
        result.source = source
        if logged:
            result.assert_totals_are_the_runtimes()
        return result

    return run
