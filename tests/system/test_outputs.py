"""An output file is the old one or the new one."""

import os
import stat

import pytest

from faceindex.system.paths import open_output, write_bytes
from tests.support import files


@pytest.fixture(params=["nameless", "named"])
def scratch_files(request, monkeypatch):
    if request.param == "named":  # As on NFS, macOS and Windows.
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


def test_an_error_or_ctrl_c_leaves_what_was_there(place, scratch_files):
    write_bytes(f"{place}/old.csv", b"old")
    for name in ("old.csv", "new.csv"):
        with pytest.raises(KeyboardInterrupt), open_output(f"{place}/{name}") as file:
            file.write(b"half")
            raise KeyboardInterrupt
    del file
    assert files(place) == {"old.csv": b"old"}


def test_a_file_keeps_its_permissions_and_the_link_to_it(tmp_path, scratch_files):
    target = tmp_path / "target.csv"
    write_bytes(target, b"old")
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    target.chmod(0o640)
    (tmp_path / "link.csv").symlink_to(target)
    write_bytes(tmp_path / "link.csv", b"new")
    assert target.read_bytes() == b"new" and stat.S_IMODE(target.stat().st_mode) == 0o640
    assert sorted(os.listdir(tmp_path)) == ["link.csv", "target.csv"]


def test_a_pipe_and_standard_output_are_written_to(tmp_path, capfd):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_bytes(tmp_path / "pipe", b"piped")
        assert reader.read() == b"piped"
    write_bytes("/dev/stdout", b"printed")
    assert capfd.readouterr().out == "printed"
