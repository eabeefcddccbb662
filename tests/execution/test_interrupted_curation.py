"""Kills and full disks during `group`, `audit`, `label` and `export`: each file is the old one or the new."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import sys

import pytest

import faceindex
from faceindex.cli.main import main
from tests.support import QUICK, face, files, photos, rows, save

pytestmark = pytest.mark.slow
COMMANDS = {
    "group": "group index --output out/groups.parquet --report out/groups.html",
    "audit": "audit index --output out/audit.csv --report out/audit.html",
    "label": "label index labels.csv",
    "sidecars": "export index out/xmp --as xmp",
    "photos": "export index out/photos --as photos",
}
# No file may grow past so many bytes, and the system then kills the writer or refuses the write. Or else the
# process is killed just before so many files have got their names.
FAULTS = [("killed at byte", 60), ("full at byte", 60), ("killed at name", 2)]

# Runs each command line under its fault. The processes are forked, so that the libraries are imported once.
RUN = """
import itertools, json, os, resource, signal, sys
import cv2, numba, scipy.linalg, zarr
import faceindex.api, faceindex.cli.display, faceindex.writing.commands
import faceindex.curation.group, faceindex.curation.auditing.audit, faceindex.curation.exporting.export
from faceindex.cli.main import main

def run(folder, command_line, fault, moment):
    os.chdir(folder)
    sys.dont_write_bytecode = True
    if fault == "killed at name":
        names, replace, die = itertools.count(1), os.replace, lambda: signal.raise_signal(signal.SIGKILL)
        os.replace = lambda *paths: die() if next(names) == moment else replace(*paths)
    else:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fault == "killed at byte" else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (moment, moment))
    return main(command_line.split())

endings = []
for job in json.loads(sys.argv[1]):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(writer, 2)
        os._exit(run(*job))
    os.close(writer)
    said = open(reader).read()
    endings.append((os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said))
print(json.dumps(endings))
"""


def run_in(folder, command):
    with contextlib.chdir(folder):
        assert main(COMMANDS[command].split()) == 0


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    """An index, with the outputs of each command from before two faces changed their names."""
    library = photos(tmp_path_factory.mktemp("library"), range(6), range(3))
    for stranger in (20, 21, 22):
        for shot in range(2):
            save(library / "unsorted" / f"{stranger}-{shot}.png", face(stranger, shot))
    save(library / "p1" / "copy.png", face(0, 0))
    folder = tmp_path_factory.mktemp("before")
    faceindex.build(library, folder / "index", unlabelled="unsorted/*", **QUICK)
    for command in COMMANDS.keys() - {"label"}:
        run_in(folder, command)
    (folder / "labels.csv").write_text("id,subject\np0/0.png,Ada\np2/0.png,Ada\nunsorted/20-0.png,Bo\n")
    run_in(folder, "label")
    (folder / "labels.csv").write_text("id,subject\np3/0.png,Cy\nunsorted/21-0.png,Cy\n")
    return folder


@pytest.fixture(scope="module")
def interrupted(before, tmp_path_factory):
    """For each command and fault: the folder that it left, its exit code and its standard error."""
    cases = {(command, fault): tmp_path_factory.mktemp("case") for command in COMMANDS for fault in FAULTS}
    for folder in cases.values():
        shutil.copytree(before, folder, dirs_exist_ok=True)
    jobs = [(str(folder), COMMANDS[command], *fault) for (command, fault), folder in cases.items()]
    done = subprocess.run([sys.executable, "-c", RUN, json.dumps(jobs)], stdout=subprocess.PIPE, check=True)
    endings = json.loads(done.stdout.splitlines()[-1])
    return {case: (folder, *ending) for (case, folder), ending in zip(cases.items(), endings, strict=True)}


def outputs(folder):
    """Return the user's files, without the index's path, which a report shows."""
    found = files(folder / "out")
    return {
        name: re.sub(rb"/[\w/-]+/index", b"", found[name]) for name in found if not name.endswith(".part")
    }


def subjects(folder):
    found = faceindex.Index.open(folder / "index").search(face(0, 0), k=99)
    return dict(zip(found["id"].to_pylist(), found["subject"].to_pylist(), strict=True))


@pytest.mark.parametrize("command", COMMANDS)
def test_nothing_is_lost_and_a_rerun_finishes(before, interrupted, command, tmp_path):
    after = shutil.copytree(before, tmp_path / "after")
    run_in(after, command)
    old, new = outputs(before), outputs(after)
    assert old != new or rows(before / "index") != rows(after / "index")
    for fault in FAULTS:
        folder, status, said = interrupted[command, fault]
        if fault[0] == "full at byte":
            assert status == 1 and said.count("\n") == 1 and "File too large" in said
        else:
            assert status in (-signal.SIGKILL, -signal.SIGXFSZ)
        left = outputs(folder)
        for name in old.keys() | new.keys() | left.keys():
            assert left.get(name) in (old.get(name), new.get(name))
        assert faceindex.verify(folder / "index")["ok"]
        assert subjects(folder) in (subjects(before), subjects(after))
        run_in(folder, command)
        assert outputs(folder) == new and rows(folder / "index") == rows(after / "index")
