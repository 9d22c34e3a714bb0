import os
import tempfile
from pathlib import Path

import pytest

from offloom.runtime import cache


@pytest.fixture(autouse=True)
def parent(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("OFFLOOM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_found_under_its_key_only():
    added = cache.Shelf("key", 1).add({"a": 1}, b"code")
    assert cache.Shelf("key", 1).entries() == [added]
    assert cache.Shelf("key", 2).entries() == []
    assert Path(added.library).read_bytes() == b"code"


def test_the_folder_is_private():
    assert os.stat(cache.folder()).st_mode & 0o777 == 0o700


def test_the_default_folder_is_the_platforms(monkeypatch, tmp_path):
    monkeypatch.delenv("OFFLOOM_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert Path(cache.folder()).parent == tmp_path / "xdg" / "offloom"


def test_damage_is_noticed_and_mended_by_adding_again(parent):
    shelf = cache.Shelf("key")
    added = shelf.add("record", b"code")
    Path(added.library).write_bytes(b"cod")
    assert not cache.is_intact(added.library)
    next(parent.rglob("*.entry")).write_bytes(b"")
    assert shelf.entries() == []
    shelf.add("record", b"code")
    assert shelf.entries() == [added]
    assert cache.is_intact(added.library)


@pytest.mark.parametrize("obstacle", ["file", "shared", "link"])
def test_an_unusable_folder_gives_way_to_a_temporary_one(parent, tmp_path, obstacle):
    own = Path(cache.preferred_folder())
    if obstacle == "file":
        parent.write_text("")
    elif obstacle == "shared":
        own.mkdir(parents=True)
        own.chmod(0o777)
    else:
        parent.mkdir()
        own.symlink_to(tmp_path)
    added = cache.Shelf("key").add("record", b"code")
    assert Path(added.library).is_relative_to(tmp_path / "temporary")
    assert cache.Shelf("key").entries() == [added]


def test_a_full_shelf_loses_its_oldest_entries(monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES_ON_A_SHELF", 2)
    shelf = cache.Shelf("key")
    for age in range(4):
        added = shelf.add(age, bytes([age]))
        os.utime(Path(added.library).with_name(added.name), (age, age))
    assert [entry.record for entry in shelf.entries()] == [3, 2]


def test_clearing_leaves_other_files_alone(parent):
    library = Path(cache.Shelf("key").add("record", b"code").library)
    others = [parent / "a.so", library.parent.parent / "notes", library.with_name("mine.so")]
    for path in others:
        path.write_text("keep")
    assert cache.usage().entries == 1
    cache.clear()
    assert cache.usage() == (0, 0)
    assert {path for path in parent.rglob("*") if path.is_file()} == set(others)
