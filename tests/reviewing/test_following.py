"""A review that has followed an index's changes, and its work in the background."""

import pickle
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import faceindex
from faceindex.errors import AbsentError
from faceindex.reviewing import findings
from faceindex.store.objects import Store
from tests.reviewing.people import FILED, VECTORS, group_of, ids, person, unnamed
from tests.support import QUICK, files, group, photos, rows


def more(turn):
    """Two more faces, whose ids fall between the others'."""
    vectors = VECTORS[[58, turn]] + np.random.default_rng(turn).normal(0, 0.2, (2, 96))
    return {"vectors": vectors, "ids": [f"{turn}a", f"3{turn}é"], "subjects": ["", f"p{turn}"]}


def all_that_is_shown(review):
    index = review.index
    return (
        list(index.identify(VECTORS[::13], k=8)),
        list(index.identify(VECTORS[:2], where="subject!=p0")),
        review.overview(),
        review.people(),
        review.search(),
        review.candidates("p3"),
    )


def test_it_shows_what_a_new_review_does_after_every_kind_of_change(review, url):
    changes = [
        lambda: review.name(["1", "200"], "Ada"),
        *(lambda turn=turn: faceindex.add(more(turn), url) for turn in range(4)),  # These are then merged.
        lambda: review.ignore(["2", "62", "122", "1a"]),
        lambda: (faceindex.add(more(5), url), faceindex.label(url, rename=("p5", "Bea"))),
        lambda: faceindex.label(url, accept=True),
        lambda: review.refuse(unnamed(8), "p8"),
        lambda: review.remove("5a"),
    ]
    for change in changes:
        change()
        review.refresh()
        assert all_that_is_shown(review) == all_that_is_shown(faceindex.Review(url))
        names = {row["subject"] for row in rows(url).values() if not row.get("accepted")}
        assert review.overview()["people"] == len(names - {None})


def test_a_sources_own_columns_are_followed_whatever_their_names(tmp_path):
    def source(name, people, **columns):
        paths = sorted(photos(tmp_path / name, people).rglob("*.png"))
        table = {"path": list(map(str, paths)), "subject": [path.parent.name for path in paths]}
        table |= {column: pa.array([value] * len(paths)) for column, value in columns.items()}
        table["camera"] = pa.array([name] * len(paths)).dictionary_encode()
        pq.write_table(pa.table(table), tmp_path / f"{name}.parquet")
        return tmp_path / f"{name}.parquet"

    url = tmp_path / "index"
    index = faceindex.build(source("old", range(6), quality="fine", accepted=3, taken="May"), url, **QUICK)
    probes = index.faces[:8].compute()
    index.search(probes)
    faceindex.add(source("new", [6]), url)
    faceindex.label(url, rename=("p1", "Ada"))
    assert index.refresh() and index.contents.held.moves is not None
    assert list(index.identify(probes, k=28)) == list(faceindex.Index(url).identify(probes, k=28))


def test_a_change_costs_no_other_segment_and_leaves_the_codes_as_they_are_laid_out(review, url, monkeypatch):
    faceindex.add(more(0), url)
    review.refresh()
    review.overview()
    contents = review.index.contents
    names = []
    read = Store.read
    monkeypatch.setattr(Store, "read", lambda store, name: names.append(name) or read(store, name))
    review.name("0a", "Ada")
    assert person(review, "Ada")["faces"] == 1
    assert names and set(contents.snapshot.segments[0].objects()).isdisjoint(names)
    assert review.index.contents.searcher.codes is contents.searcher.codes


def test_the_code_of_a_removed_face_is_nowhere_in_an_index_that_has_followed(review, url):
    faceindex.add(more(0), url)
    review.refresh()
    code = np.array(rows(url)["0a"]["code"], np.int8).tobytes()
    assert code in pickle.dumps(review.index)
    review.remove("0a")
    assert code not in pickle.dumps(review.index)
    assert review.index.contents.held.moves is None


def test_a_removed_code_goes_even_if_another_face_has_taken_its_id_meanwhile(url):
    faceindex.add(more(0), url)
    index = faceindex.Index(url)
    code = np.array(rows(url)["0a"]["code"], np.int8).tobytes()
    index.search_vectors(VECTORS[:1])
    faceindex.remove(url, id="0a")
    faceindex.add({"vectors": VECTORS[[7]] + 0.1, "ids": ["0a"]}, url, readmit=True)
    assert index.refresh() and "0a" in rows(url)
    assert code not in pickle.dumps(index)


def test_no_category_of_a_removed_face_is_left_in_the_answers(url, tmp_path):
    notes = pa.array(["Secret", "plain"]).dictionary_encode()
    source = {"id": ["a", "b"], "vector": (VECTORS[:2] + 0.1).tolist(), "note": notes}
    pq.write_table(pa.table(source), tmp_path / "more.parquet")
    index = faceindex.add(tmp_path / "more.parquet", url)
    assert "Secret" in str(index.search_vectors(VECTORS[:1]))
    faceindex.remove(url, id="a")
    index.refresh()
    assert "Secret" not in str(index.search_vectors(VECTORS[:1]))


def test_the_last_groups_outlast_a_rewritten_segment_without_a_new_grouping(review):
    first, *others = ids(group_of(review, 59)["faces"])
    review.close()
    review.remove(first)
    assert sorted(ids(review.group(others[0])["faces"])) == sorted(others)
    assert not review.groups()["outdated"]


def test_a_key_holds_no_name_and_follows_its_face(review):
    before = person(review, "p7")
    review.rename("p7", "Ada")
    assert review.whose(before["key"]) == person(review, "Ada")
    assert person(review, "Ada")["key"] == before["key"]
    review.ignore(before["cover"])
    for key in (before["key"], "", "Ada", "f" * 17):
        with pytest.raises(AbsentError):
            review.whose(key)


def test_duplicates_are_shown_and_decided_on_while_the_labels_are_checked(tmp_path, monkeypatch):
    filed = [*FILED, "p5"]
    filed[1] = "p2"
    source = group(tmp_path / "v.zarr", filed, vectors=np.vstack([VECTORS, VECTORS[5]]))
    review = faceindex.Review(faceindex.build(source, tmp_path / "index").store.url, defer_upkeep=True)
    has_begun, may_go_on = threading.Event(), threading.Event()
    label_findings = findings.label_findings

    def held_up(library, *arguments):
        with library.runner.step("Checking", 10):
            has_begun.set()
            may_go_on.wait(60)
        return label_findings(library, *arguments)

    monkeypatch.setattr(findings, "label_findings", held_up)
    review.begin()
    assert has_begun.wait(60)
    early = review.findings(wait=0)
    (duplicate,) = early["findings"]
    assert early["working"] and early["step"].startswith("Checking: 0 of 10")
    dismissed = review.dismiss(duplicate["parts"][0], "duplicate")
    may_go_on.set()
    assert [each["kind"] for each in review.findings()["findings"]] == ["misfiled"]
    review.undo(dismissed["undo"])
    assert {each["kind"] for each in review.findings()["findings"]} == {"duplicate", "misfiled"}


def test_only_a_review_that_may_write_keeps_a_long_grouping_in_the_index(url, monkeypatch):
    monkeypatch.setattr("faceindex.curation.grouping.link.LONG_JOB_FACES", 1)
    before = files(url)
    groups = faceindex.Review(url, read_only=True).groups()
    assert files(url) == before
    assert faceindex.Review(url).groups() == groups and files(url) != before
