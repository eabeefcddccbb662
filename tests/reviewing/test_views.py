import numpy as np
import pyarrow.parquet as pq
import pytest

import faceindex
from faceindex.errors import AbsentError
from tests.reviewing.people import FILED, PEOPLE, VECTORS, group_of, ids, unnamed
from tests.support import group, rows


def test_groups_and_suggestions_are_those_of_the_command(review, url, tmp_path):
    faceindex.group(url, output=tmp_path / "groups.parquet")
    listed = pq.read_table(tmp_path / "groups.parquet").to_pandas().fillna("")
    expected = {(frozenset(own["id"]), own["suggestion"].iloc[0]) for _, own in listed.groupby("group")}
    groups = review.groups()["groups"]
    shown = {
        (frozenset(ids(review.group(each["cover"])["faces"])), (each["suggestion"] or {"name": ""})["name"])
        for each in groups
    }
    assert shown == expected and sum(bool(name) for _, name in shown) == 40
    assert [each["faces"] for each in groups] == [36] + [6] * 19 + [3] * 40


def test_every_face_of_a_group_is_listed_the_least_typical_first(review, url):
    listed = ids(group_of(review, 59)["faces"])
    stored = rows(url)
    codes = np.array([stored[face_id]["code"] for face_id in listed], float)
    assert sorted(listed) == sorted(unnamed(59))
    assert (np.diff(np.linalg.norm(codes - codes.mean(axis=0), axis=1)) <= 1e-3).all()


def test_a_new_name_is_suggested_at_once_for_the_rest_of_its_faces(review):
    faces = group_of(review, 59)["faces"]
    review.name(faces[:10], "Ada")
    rest = review.group(faces[0]["id"])
    assert rest["total"] == 26 and rest["suggestion"]["name"] == "Ada"
    assert set(ids(review.candidates("Ada")["faces"])) == set(ids(rest["faces"]))


def test_names_are_completed_without_case_or_accents_and_an_exact_one_comes_first(review):
    review.name(unnamed(59), "Zoë_Anne Müller")
    review.name(unnamed(58), "Anne")

    def matching(text):
        return [person["name"] for person in review.people(text)["people"]]

    assert matching("mull ZOE") == ["Zoë_Anne Müller"]
    assert matching("anne") == ["Anne", "Zoë_Anne Müller"]
    assert matching("")[:3] == ["Zoë_Anne Müller", "Anne", "p0"] and matching("%.*") == []


def test_what_is_not_there_is_said_so(review):
    for ask in (review.person, review.group, review.photo, review.candidates):
        with pytest.raises(AbsentError, match="the index has no"):
            ask("../nobody")
    with pytest.raises(AbsentError, match="no pictures"):
        review.face_picture("0")


def test_each_finding_goes_when_it_is_cured_or_dismissed(tmp_path):
    filed = np.array([f"p{person}" for person in PEOPLE[:360]], object)
    filed[1], filed[[3, 63, 123]], filed[10:18] = "p2", "p3 again", "misc"
    source = group(tmp_path / "v.zarr", [*filed, "p5"], vectors=np.vstack([VECTORS[:360], VECTORS[5]]))
    url = faceindex.build(source, tmp_path / "index").store.url
    review = faceindex.Review(url, defer_upkeep=True)
    found = {finding["kind"]: finding for finding in review.findings()["findings"]}
    assert len(found) == 4 and set(found["misfiled"]["examples"]) == {"p1", "p2"}
    aliases = review.findings(kind="alias")
    assert aliases["findings"] == [found["alias"]] and aliases["kinds"] == dict.fromkeys(found, 1)
    assert [(kind, ids(each["parts"][0]), each["certainty"]) for kind, each in found.items()] == [
        (each["kind"], each["ids"], each["certainty"]) for each in faceindex.audit(url)["findings"]
    ]

    review.name(found["misfiled"]["parts"][0], found["misfiled"]["likely"])
    review.merge(found["alias"]["filed"], found["alias"]["likely"])
    review.dismiss(found["duplicate"]["parts"][0], "duplicate")
    assert [finding["kind"] for finding in review.findings()["findings"]] == ["mixed"]
    review.refuse(found["mixed"]["parts"][0], found["mixed"]["filed"])
    assert review.findings()["findings"] == faceindex.audit(url)["findings"] == []


def test_faces_that_another_writer_adds_join_their_groups(review, url, tmp_path):
    assert group_of(review, 58)["total"] == 6
    more = VECTORS[[58, 118]] + np.random.default_rng(1).normal(0, 0.2, (2, 96))
    faceindex.add(group(tmp_path / "more.zarr", vectors=more), url, id_prefix="more/")
    review.refresh()
    assert group_of(review, 58)["total"] == 8
    assert review.overview()["unnamed"] == FILED.count("") + 2
