"""The command line: its output, its errors and its exit status."""

import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import faceindex
from faceindex.cli.main import main
from faceindex.settings.commands import COMMANDS
from tests.support import QUICK, face, files, json_lines, photos, save, shell

NAMES = ["007", "07", "7", "NA", "1e3", "Sánchez", "김민수", 'a, "b" #%[1]*']


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    for subject, name in enumerate(NAMES):
        for shot in range(3):
            save(folder / "photos" / name / f"a {shot}.png", face(subject, shot))
    faceindex.build(folder / "photos", folder / "index", **QUICK)
    return folder


def test_help_loads_nothing_heavy_and_query_no_cluster(folder):
    def imported(*arguments):
        script = (
            "import sys, faceindex.cli.main as m\ntry: m.main(sys.argv[1:])\nfinally: print(*sys.modules)"
        )
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
        return set(done.stdout.split())

    names = imported("build", "--help")
    assert "numpy" not in names and "--subject-pattern" in names
    names = imported("query", folder / "index", folder / "photos" / "7" / "a 0.png")
    assert "numpy" in names and not names & {"dask", "distributed", "sklearn", "zarr"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_function(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"Example: faceindex {command}" in capsys.readouterr().out
    assert callable(getattr(faceindex, command))


@pytest.mark.slow
def test_json_has_the_promised_keys_and_text_the_same_facts(cli, folder, tmp_path):
    index = tmp_path / "index"
    more = photos(tmp_path / "more", [20, 21])
    counts = {"images": 24, "subjects": 8, "code_length": 7, "rejected": 0}
    for arguments, expected in [
        (["build", folder / "photos", index, "--preset", "paper", "--size", "16x24"], counts),
        (["add", more, index], counts | {"images": 32, "subjects": 10}),
        (
            ["remove", index, "--subject", "p20", "--subject", "p21"],
            counts | {"removed": 8, "trained_on": False},
        ),
        (["info", index], counts),
        (["verify", index], {"ok": True}),
        (["evaluate", index, "--match", "mean"], {"protocol": "cross-fitted", "probes": 24}),
        (["compare", folder / "photos", "--size", "16x24", "--splits", "1"], {"probes": 8}),
    ]:
        status, out, _ = cli(*arguments, "--json")
        (result,) = json_lines(out)
        assert status == 0 and expected.items() <= result.items()
        status, out, _ = cli(*arguments)
        assert status == 0 and (f"{result['images']} images of" in out or "match their digests" in out)


@pytest.mark.slow
def test_names_survive_in_any_locale(folder):
    done = shell("query", folder / "index", folder / "photos", "-k", "1", "--json", env={"LC_ALL": "C"})
    answers = json_lines(done.stdout)
    assert [answer["matches"][0]["subject"] for answer in answers[::3]] == sorted(NAMES)
    assert all(answer["matches"][0]["id"] == answer["query"] for answer in answers)


def test_an_unreadable_query_gets_its_line_and_the_rest_are_answered(cli, folder, tmp_path):
    good = folder / "photos" / "NA" / "a 1.png"
    bad = tmp_path / "empty.jpg"
    bad.touch()
    status, out, err = cli(
        "query", folder / "index", good, bad, "nowhere.png", good, "--json", "--draw", tmp_path / "s.png"
    )
    lines = json_lines(out)
    assert [line["query"] for line in lines] == [str(good), str(bad), "nowhere.png", str(good)]
    assert ["error" in line for line in lines] == [False, True, True, False] and lines[0] == lines[3]
    assert status == 1 and err.count("\n") == 1 and "the file is empty" in err
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "command", ["info", "verify", "evaluate", "fit", "encode", "remove --id x", "query x.png", "scan x.png"]
)
def test_a_path_that_is_no_index(cli, tmp_path, command):
    name, *rest = command.split()
    status, out, err = cli(name, tmp_path / "typo", *rest)
    assert (status, out, err.count("\n")) == (1, "", 1) and "typo is not an index" in err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_unreachable_scheduler(cli, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("faceindex.execution.remote.connection._CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for scheduler in (f"tcp://127.0.0.1:{closed.getsockname()[1]}", tmp_path / "scheduler.json"):
            status, _, err = cli("build", folder / "photos", tmp_path / "index", "--scheduler", scheduler)
            assert (status, err.count("\n")) == (1, 1) and str(scheduler) in err
            assert not list(tmp_path.iterdir())


# However late the signal comes, the job is still running. A shell's background job would ignore it.
NEVER_COMMITS = """
import signal, time
from faceindex.cli.main import console
from faceindex.store.commits.transaction import Transaction
signal.signal(signal.SIGINT, signal.default_int_handler)
Transaction.commit = lambda *_: time.sleep(600)
console()
"""


@pytest.fixture(scope="module")
def many_photos(tmp_path_factory):
    return photos(tmp_path_factory.mktemp("many photos"), range(150))


@pytest.mark.parametrize("workers", [[], ["--workers", "2"]])
@pytest.mark.parametrize("moment", ["work", "images"])
@pytest.mark.slow
def test_ctrl_c_leaves_one_line_and_nothing_else(many_photos, tmp_path, workers, moment):
    index = tmp_path / "index"
    command = [sys.executable, "-c", NEVER_COMMITS, "build", many_photos, index, *workers]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while not (index / moment).exists() and process.poll() is None:
        time.sleep(0.01)
    time.sleep(0.3 if moment == "work" else 0)
    children = process.children(recursive=True)
    for member in (process, *children):  # As a terminal does.
        member.send_signal(signal.SIGINT)
    assert process.communicate()[1] == "faceindex: interrupted; run the command again to go on\n"
    assert process.returncode == 130 and not index.exists()
    _, still_there = psutil.wait_procs(children, 60)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in still_there)


@pytest.mark.slow
def test_the_demo_runs_twice_and_keeps_off_other_indexes(cli, folder, tmp_path):
    status, out, _ = cli("demo", tmp_path / "demo", "--json")
    (result,) = json_lines(out)
    assert status == 0 and result["build"]["synthetic"] and result["evaluate"]["probes"] == 1000
    assert {found["subject"] for found in result["scan"]["faces"]} == {
        None,
        *(f"synthetic-{n:03}" for n in (3, 41, 97, 150)),
    }
    assert "These faces are synthetic" in cli("demo", tmp_path / "demo")[1]
    before = files(folder / "index")
    assert cli("demo", folder / "index")[0] == 1 and files(folder / "index") == before


def test_a_value_may_start_with_a_minus(cli, folder):
    image = folder / "photos" / "7" / "a 0.png"
    spaced, joined = (
        cli("query", folder / "index", image, *box) for box in (["--box", "-1,0,16,24"], ["--box=-1,0,16,24"])
    )
    assert spaced == joined and spaced[0] == 0


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --report x.pdf",
        "evaluate --output x.xlsx",
        "evaluate --scores x.parquet",
        "scan a.png --output x.json",
        "query a.png --draw x.jpg",
    ],
)
def test_a_format_that_is_not_written_is_refused(cli, folder, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    name, *rest = command.split()
    status, _, err = cli(name, folder / "index", *rest)
    assert status == 1 and f"{rest[-1]}: name a ." in err and not list(tmp_path.iterdir())


def test_an_option_that_takes_one_value_is_refused_two(folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", str(folder / "index"), "--by", "a", "--by", "b"])
    assert "--by is given twice" in capsys.readouterr().err
    with pytest.raises(faceindex.InputError, match="one piece of text"):
        faceindex.evaluate(folder / "index", by=["a", "b"])
