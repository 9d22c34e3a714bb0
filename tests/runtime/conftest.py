import pytest

from tests.runtime.kernels import StandIn


@pytest.fixture
def compiler(monkeypatch, tmp_path, system_tool):
    """A stand-in for the compiler, with an empty cache and two threads."""
    system_tool("cc")
    monkeypatch.setenv("OFFLOOM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    return StandIn(monkeypatch)
