"""`group`, `audit` and `find` on vectors, whose people are known."""

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import faceindex
from faceindex.cli.main import main
from faceindex.errors import InputError
from tests.support import clusters, group

PEOPLE = np.arange(360) % 60
VECTORS = clusters(PEOPLE, 96, 0.35)


def built(folder, subjects, vectors=VECTORS):
    faceindex.build(group(folder / "v.zarr", subjects, vectors=vectors), folder / "index")
    return folder / "index"


def test_a_library_without_labels_is_sorted_into_its_people_on_threads_or_a_cluster(tmp_path, client):
    url = built(tmp_path, None)
    summary = faceindex.group(url, output=tmp_path / "a.parquet")
    faceindex.group(url, output=tmp_path / "b.parquet", client=client)
    table = pq.read_table(tmp_path / "a.parquet")
    assert table == pq.read_table(tmp_path / "b.parquet") and summary["groups"] == 60
    assert (
        adjusted_rand_score(PEOPLE[list(map(int, table["id"].to_pylist()))], table["group"].to_numpy()) == 1
    )


@pytest.fixture(scope="module")
def half_named(tmp_path_factory):
    """Forty people have three named faces each."""
    named = [f"p{person}" if row < 180 and person < 40 else "" for row, person in enumerate(PEOPLE)]
    return built(tmp_path_factory.mktemp("half"), named)


def test_a_group_is_given_the_name_of_its_enrolled_person(half_named, tmp_path):
    assert faceindex.group(half_named, output=tmp_path / "groups.csv")["suggested"] == 40
    listed = duckdb.read_csv(str(tmp_path / "groups.csv")).select("id, suggestion").fetchall()
    assert len(listed) == 240
    assert all(name == (f"p{PEOPLE[row]}" if PEOPLE[row] < 40 else None) for row, name in listed)


def test_find_gives_a_persons_named_and_unnamed_faces(half_named):
    assert {int(face["id"]) for face in faceindex.find(half_named, subject="p7")} == set(range(7, 360, 60))
    with pytest.raises(InputError, match="no subject 'nobody'"):
        faceindex.find(half_named, subject="nobody")


def test_a_clean_library_has_no_findings(half_named):
    assert faceindex.audit(half_named)["findings"] == []


def test_audit_finds_each_planted_mistake_once_and_nothing_else(tmp_path):
    filed = np.array([f"p{person}" for person in PEOPLE], object)
    filed[1], filed[[3, 63, 123]], filed[10:18] = "p2", "p3 again", "misc"
    url = built(tmp_path, [*filed, "p5"], np.vstack([VECTORS, VECTORS[5]]))
    findings = faceindex.audit(url, output=tmp_path / "audit.parquet")["findings"]
    found = {finding["kind"]: finding for finding in findings}
    assert len(findings) == len(found) == 4, findings
    assert (found["misfiled"]["ids"], found["misfiled"]["subjects"]) == (["1"], ["p2", "p1"])
    assert set(found["alias"]["subjects"]) == {"p3", "p3 again"}
    assert found["mixed"]["subjects"] == ["misc"] and found["duplicate"]["ids"] == ["5", "360"]
    certainties = pq.read_table(tmp_path / "audit.parquet")["certainty"].to_pylist()
    assert certainties == sorted(certainties, reverse=True)


def test_a_job_file_labels_audits_groups_and_finds(tmp_path, capsys):
    group(tmp_path / "v.zarr", vectors=VECTORS)
    (tmp_path / "labels.csv").write_text("id,subject\n7,Ada\n")
    (tmp_path / "job.toml").write_text(
        'source = "v.zarr"\nindex = "index"\n[label]\ntable = "labels.csv"\n[audit]\n[group]\n'
        '[find]\nsubject = "Ada"\noutput = "ada.parquet"\n'
    )
    assert main(["run", str(tmp_path / "job.toml")]) == 0
    assert "359 unlabelled faces: 60 groups" in capsys.readouterr().out
    assert set(pq.read_table(tmp_path / "ada.parquet")["id"].to_pylist()) == set(map(str, range(7, 360, 60)))
    assert (tmp_path / "index-audit.html").exists() and "Ada" in (tmp_path / "index-group.html").read_text()
