"""What a large index keeps of `group`: the steps of a killed job, and the last groups. Here few are many."""

import shutil

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import faceindex
from faceindex.curation.graph import cells, exact, regions
from faceindex.curation.graph.steps import NOT_KEPT
from faceindex.curation.grouping import in_region, link
from faceindex.execution import tables
from faceindex.report import exports
from faceindex.store.commits.scratch import read_numbers
from faceindex.store.objects import Store
from faceindex.workspace.objections import Objection, Objections
from tests.support import clusters, group

PEOPLE = np.concatenate([np.arange(900) % 150, np.arange(140, 160).repeat(3)])
VECTORS = clusters(PEOPLE, 96, 0.35)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    faceindex.build(group(folder / "first.zarr", vectors=VECTORS[:900]), folder / "index")
    return folder / "index"


@pytest.fixture
def url(built, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "LONG_JOB_FACES", 100)
    monkeypatch.setattr(cells, "CELL_ROWS", 64)
    monkeypatch.setattr(regions, "REGION_ROWS", 400)
    return shutil.copytree(built, tmp_path / "index")


def grouped(url, **options):
    output = url.parent / "groups.parquet"
    summary = faceindex.group(url, output=output, **options)
    table = pq.read_table(output)
    rows = [900 * text.startswith("new") + int(text.removeprefix("new")) for text in table["id"].to_pylist()]
    assert adjusted_rand_score(PEOPLE[rows], table["group"].to_numpy()) == 1
    return summary, table


def test_after_an_add_only_the_new_faces_are_searched(url, tmp_path):
    first, table = grouped(url)
    again, same_table = grouped(url)
    assert (first["searched"], again["searched"]) == (900, 0) and table == same_table

    faceindex.add(group(tmp_path / "new.zarr", vectors=VECTORS[900:]), url, id_prefix="new")
    summary, table = grouped(url)
    assert (summary["searched"], summary["groups"]) == (60, 160)
    afresh, fresh_table = grouped(url, afresh=True)
    assert afresh["searched"] == 960 and table == fresh_table


def test_named_and_erased_faces_leave_the_last_groups(url, tmp_path):
    grouped(url)
    (tmp_path / "names.csv").write_text("id,subject\n0,Ada\n150,Ada\n")
    faceindex.label(url, tmp_path / "names.csv")
    summary, _ = grouped(url)
    assert (summary["faces"], summary["searched"]) == (898, 0)
    faceindex.remove(url, id=["7"])
    summary, table = grouped(url)
    assert summary["faces"] == 897 and "7" not in table["id"].to_pylist()


def test_the_next_run_drops_the_groups_of_erased_faces_from_the_record(url, tmp_path, monkeypatch):
    source = group(tmp_path / "new.zarr", vectors=VECTORS[900:])
    faceindex.add(source, url, id_prefix="new")
    grouped(url)
    faceindex.remove(url, id=[f"new{row}" for row in range(60)], keep_model=True)
    assert grouped(url)[0]["searched"] == 0
    assert len(read_numbers(Store(str(url)), "groups/last.npz")["groups"]) == 900

    monkeypatch.setattr(link, "LONG_JOB_FACES", 1000)  # As if the index had become small.
    grouped(url)
    assert not (url / "groups/last.npz").exists()


@pytest.mark.parametrize("alone", [800, 900])
def test_faces_that_stay_alone_do_not_pass_for_those_of_a_last_grouping(url, monkeypatch, alone):
    flags = np.where(np.arange(900) < alone, Objection.ALONE.value, 0)
    monkeypatch.setattr(Objections, "have", lambda _, objection: flags & objection.value > 0)
    summary = faceindex.group(url)
    assert (summary["searched"], summary["alone"]) == (900, 900)


def test_steps_differ_if_the_same_rows_are_cut_elsewhere():
    rows = np.arange(9)
    assert NOT_KEPT.of(rows[:3], rows[3:]) != NOT_KEPT.of(rows[:4], rows[4:])


def test_a_damaged_or_unwritable_record_of_the_last_groups_is_done_without(url):
    grouped(url)
    record = url / "groups/last.npz"
    data = bytearray(record.read_bytes())
    data[len(data) // 2] ^= 1
    record.write_bytes(data)
    assert grouped(url)[0]["searched"] == 900
    record.unlink()
    record.mkdir()
    assert grouped(url)[0]["searched"] == 900


@pytest.mark.parametrize(
    ("search", "module", "name"), [("cells", in_region, "_leaders"), ("exact", exact, "nearest_keys")]
)
def test_a_killed_job_resumes_and_gives_the_same_groups(url, monkeypatch, search, module, name):
    monkeypatch.setattr(exact, "_PROBE_ROWS", (100, 100))
    real = getattr(module, name)
    calls = []

    def counted(*arguments):
        calls.append(None)
        return real(*arguments)

    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, name, counted)
    summary, table = grouped(url, search=search, afresh=True)
    whole = len(calls)
    assert summary["search"] == search and whole and not list(url.glob("work/*"))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(link, "remember", killed)
        faceindex.group(url, search=search, afresh=True)
    max(url.glob("work/*.npz")).unlink()
    calls.clear()
    assert grouped(url, search=search, afresh=True)[1] == table
    assert len(calls) <= 1 and not list(url.glob("work/*"))


@pytest.mark.parametrize("name", ["groups.csv", "groups.parquet"])
def test_a_table_written_in_parts_is_the_same(url, tmp_path, monkeypatch, name):
    read = pq.read_table if name.endswith("parquet") else lambda path: path.read_bytes()
    faceindex.group(url, output=tmp_path / name)
    whole = read(tmp_path / name)
    monkeypatch.setattr(tables, "_SHARE_ROWS", 100)
    monkeypatch.setattr(exports, "_SPREADSHEET_ROWS", 150)
    faceindex.group(url, output=tmp_path / name)
    assert read(tmp_path / name) == whole


def test_worker_processes_give_the_same_groups_in_cells_and_after_an_add(url, tmp_path, client, monkeypatch):
    monkeypatch.setattr(cells, "CELL_ROWS", 2048)  # As the workers have it.
    _, on_threads = grouped(url, search="cells")
    assert grouped(url, search="cells", afresh=True, client=client)[1] == on_threads
    faceindex.add(group(tmp_path / "new.zarr", vectors=VECTORS[900:]), url, id_prefix="new")
    assert grouped(url, client=client)[0]["searched"] == 60
    on_workers = faceindex.audit(url, search="cells", client=client)
    assert on_workers == faceindex.audit(url, search="cells")


def test_each_group_lists_the_face_nearest_its_mean_first(url):
    _, table = grouped(url)
    codes = duckdb.sql(f"SELECT code FROM '{url}/codes/*.parquet' ORDER BY id::INT").fetchnumpy()["code"]
    listed = np.stack(codes)[[int(text) for text in table["id"].to_pylist()]].reshape(150, 6, -1)
    spread = np.linalg.norm(listed - listed.mean(axis=1, keepdims=True), axis=2)
    assert (np.diff(spread) > -1e-3).all()
    assert table["group"].to_pylist() == np.arange(1, 151).repeat(6).tolist()
