"""The cache of files that only save time."""

import os

import pytest

from faceindex.system import cache
from faceindex.system.cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEINDEX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_each_key_is_made_once(folder):
    assert [cached(key, value.encode) for key, value in ["ax", "by", "az"]] == [b"x", b"y", b"x"]
    assert folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: b""])
def test_a_damaged_file_is_made_again(folder, damage):
    cached("key", lambda: b"first")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cached("key", lambda: b"second") == b"second"
    assert cached("key", lambda: b"third") == b"second"


def test_a_file_that_another_user_could_have_written_is_made_again(folder, monkeypatch):
    cached("key", lambda: b"first")
    (path,) = folder.iterdir()
    path.chmod(0o666)
    assert cached("key", lambda: b"second") == b"second"
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert cached("key", lambda: b"third") == b"third"


@pytest.mark.parametrize("setting", ["", "file/cache"])
def test_all_works_without_a_folder(tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FACEINDEX_CACHE", setting)
    (tmp_path / "file").touch()
    assert [cached("key", value.encode) for value in "xy"] == [b"x", b"y"]
    assert os.listdir(tmp_path) == ["file"]


def test_the_oldest_files_give_way_and_others_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 2500)
    cached("oldest", lambda: bytes(1000))
    (folder / "notes.txt").write_bytes(bytes(5000))
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    for key, size in {"newer": 1000, "newest": 1000, "too large": 3000}.items():
        cached(key, bytes(size).lower)
    sizes = [len(cached(key, bytes)) for key in ("newer", "newest", "oldest", "too large")]
    assert sizes == [1000, 1000, 0, 0]
    assert (folder / "notes.txt").exists()
