"""Fixtures that the whole suite shares."""

import gc
import os
import shutil
import tempfile

import pytest

from tests import targets
from tests.comparison import Agreement


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        help=f"run every test that takes a device on these, among {','.join(targets.NAMES)}",
    )


def pytest_configure(config):
    """Keep the run apart from the user's cache and settings. Workers inherit the environment."""
    config.addinivalue_line("markers", "device: takes the `device` or the `accelerator` fixture")
    config.addinivalue_line("markers", "usually_on(*devices): on the others only with --devices")
    chosen = config.getoption("devices")
    if unknown := set(chosen.split(",") if chosen else ()) - set(targets.NAMES):
        raise pytest.UsageError(f"--devices: there is no {min(unknown)!r}")
    if chosen and {"cuda", targets.DOUBLE} <= set(chosen.split(",")):
        raise pytest.UsageError("--devices: one process cannot load both CUDA drivers")
    if not chosen or targets.DOUBLE in chosen:
        targets.install_double()
    # The collector would spend a tenth of the run on the many objects that a compiler makes.
    gc.set_threshold(50_000, 20, 20)
    if hasattr(config, "workerinput"):
        return
    cache = tempfile.TemporaryDirectory(prefix="offloom-tests-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("OFFLOOM_CACHE_DIR", cache.name)
    environment.setenv("POCL_CACHE_DIR", os.path.join(cache.name, "pocl"))
    environment.delenv("OFFLOOM_DEVICE", raising=False)
    environment.delenv("OFFLOOM_DISABLE", raising=False)
    # Else each of the hundreds of processes that tests start compiles offloom's source anew.
    environment.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    # Or OpenBLAS's idle threads spin on the core of another test.
    environment.setenv("OPENBLAS_THREAD_TIMEOUT", "4")
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(environment.undo)


def pytest_collection_finish():
    gc.freeze()


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("devices")
    folder = metafunc.definition.path.parent.name
    names = chosen.split(",") if chosen else targets.usual(folder, metafunc.function.__name__)
    if not chosen and (marker := metafunc.definition.get_closest_marker("usually_on")):
        names = marker.args
    for fixture, own in (("device", names), ("accelerator", [n for n in names if n != "cpu"])):
        if fixture in metafunc.fixturenames:
            marked = [pytest.param(name, marks=pytest.mark.device) for name in own]
            metafunc.parametrize(fixture, marked, indirect=True)


@pytest.fixture
def device(request):
    with targets.running_on(request.param) as name:
        yield name


@pytest.fixture
def accelerator(request):
    """Like `device`, without the CPU."""
    with targets.running_on(request.param) as name:
        yield name


@pytest.fixture
def agrees(device):
    """`agrees(function, *arguments)` asserts that compiling the function changes nothing."""
    return Agreement(device)


@pytest.fixture(scope="session")
def system_tool():
    """`system_tool("gcc")` is that program's path. Without it a test skips, but fails in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is not installed")

    return find
