import subprocess
import sys

import pytest
from click.testing import CliRunner

import offloom as ol
from offloom.cli.main import main
from offloom.runtime import cache


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setenv("OFFLOOM_CACHE_DIR", str(tmp_path / "[cache]"))
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


def test_the_package_runs_as_a_program():
    output = subprocess.check_output([sys.executable, "-m", "offloom", "--version"], text=True)
    assert output == f"offloom {ol.__version__}\n"


def test_devices_describes_the_cpu(run, system_tool):
    system_tool("cc")
    result = run("devices")
    assert result.exit_code == 0
    assert all(word in result.output for word in ("cpu", "compiler", "threads", "vector math"))


def test_devices_describes_each_accelerator(run, accelerator):
    assert f"\n{accelerator}: " in (output := run("devices").output)
    assert f"{accelerator}: none" not in output


def test_devices_says_how_to_get_a_compiler(run, monkeypatch):
    monkeypatch.setenv("OFFLOOM_CC", "absent-cc")
    result = run("devices")
    assert result.exit_code == 0
    assert "OFFLOOM_CC" in result.output
    assert "Install gcc" in result.output


def test_the_cache_is_shown_and_cleared(run):
    cache.Shelf("key").add("record", b"code")
    assert cache.folder() in run("cache", "info").output
    assert "Removed 1 entry" in run("cache", "clear").output
    assert "entries  0" in run("cache", "info").output


def test_a_failure_is_a_message_with_status_2(run, monkeypatch):
    def refuse():
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(cache, "clear", refuse)
    result = run("cache", "clear")
    assert result.exit_code == 2
    assert "Permission denied" in result.output


@pytest.mark.parametrize("words", [("nonsense",), ("cache", "nonsense"), ("devices", "-x")])
def test_bad_usage_has_status_2(run, words):
    assert run(*words).exit_code == 2
