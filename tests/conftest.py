"""Fixtures that the whole suite shares."""

import os
import shutil
import tempfile

import pytest

from tests.comparison import Agreement

DEVICES = ["cpu"]


def pytest_configure(config):
    """Keep the run apart from the user's cache and settings. Workers inherit the environment."""
    if hasattr(config, "workerinput"):
        return
    cache = tempfile.TemporaryDirectory(prefix="offloom-tests-", ignore_cleanup_errors=True)
    environment = pytest.MonkeyPatch()
    environment.setenv("OFFLOOM_CACHE_DIR", cache.name)
    environment.delenv("OFFLOOM_DEVICE", raising=False)
    environment.delenv("OFFLOOM_DISABLE", raising=False)
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(environment.undo)


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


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
