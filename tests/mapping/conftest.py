import pytest

from tests.mapping.commands import mapped, written
from tests.mapping.offload import COMPILER, Toolchain


@pytest.fixture(scope="session")
def toolchain(system_tool, tmp_path_factory):
    return Toolchain(tmp_path_factory.mktemp("offload"), system_tool(COMPILER))


@pytest.fixture
def moves(toolchain, tmp_path):
    """`moves(text)` maps a program, checks its output, and gives the bytes that go over and back.

    It is run with each tuple of arguments, and the bytes are those of the first run.
    """

    def measure(text, *runs, name="program.c", others=()):
        paths = [written(tmp_path, own, file) for file, own in ((name, text), *others)]
        paths = [path for path in paths if path.suffix != ".h"]
        measure.result = mapped(*paths)
        reference = toolchain.serial(*paths)
        program = toolchain.offloaded(*measure.result.paths, flags=[f"-I{tmp_path}"])
        results = [program.run(*arguments) for arguments in runs or [()]]
        for run, arguments in zip(results, runs or [()], strict=True):
            assert run.difference_from(reference.run(*arguments)) is None, measure.result.text
        return results[0].bytes_to_device, results[0].bytes_from_device

    return measure
