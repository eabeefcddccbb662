import contextlib
import json
import queue
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

import faceindex
from faceindex.imaging.synthetic import draw_scene
from tests.server.support import SIZE, call
from tests.support import face, photos, png, rows, save

PROBE = png(face(3, 50, SIZE))


def test_it_answers_as_the_commands_do(looking, library):
    url = library / "index"
    scene = png(draw_scene([1, 2])[0])
    where = ["subject!=p3", "id!=p0/0.png"]
    assert call(looking, "/api/info").json == faceindex.info(url)
    assert call(looking, "/api/query", PROBE).json == next(faceindex.query(url, PROBE))
    assert call(looking, "/api/query", PROBE, k=2, where=where).json == next(
        faceindex.query(url, PROBE, k=2, where=where)
    )
    assert call(looking, "/api/scan", scene).json == faceindex.scan(url, scene)[0]
    assert [each["id"] for each in call(looking, "/api/search", PROBE).json["faces"]] == [
        each["id"] for each in faceindex.find(url, PROBE)
    ]


@pytest.mark.parametrize("route", ["query", "scan", "search"])
def test_what_is_no_image_gets_one_line(looking, library, route):
    for body in (b"", b"text", PROBE[:100], str(library / "photos/p0/0.png").encode()):
        reply = call(looking, f"/api/{route}", body)
        assert reply.status == 400 and list(reply.json) == ["error"]


@pytest.mark.parametrize("parameters", [{"fpir": 5e-324}, {"k": 0}, {"where": "nothing>1"}, {"box": "1,2"}])
def test_a_setting_that_cannot_be_used_gets_one_line(looking, parameters):
    reply = call(looking, "/api/query", PROBE, **parameters)
    assert reply.status in (400, 422) and next(iter(parameters)) in reply.json["error"]


def test_a_whole_photo_is_upright_and_one_that_is_gone_or_changed_is_not_shown(tmp_path):
    source = photos(tmp_path / "photos", size=(128, 192))
    faceindex.build(source, tmp_path / "index", crop=(8, 16, 100, 150))
    (source / "p0/1.png").unlink()
    save(source / "p0/2.png", face(30, 0, (128, 192)))
    with faceindex.serve(tmp_path / "index", port=0) as server:
        reply = call(server, "/api/photo.jpg", id="p0/0.png", side=96)
        shown = cv2.imdecode(np.frombuffer(reply.body, np.uint8), cv2.IMREAD_GRAYSCALE)
        assert reply.headers["Photo-Size"] == "128x192"
        assert np.abs(shown - cv2.resize(face(0, 0, (128, 192)), (64, 96)).astype(int)).mean() < 4
        assert call(server, "/api/photo", id="p0/0.png").json["faces"][0]["box"] == [8, 16, 100, 150]
        for face_id in ("p0/1.png", "p0/2.png"):
            assert "cannot be shown" in call(server, "/api/photo.jpg", id=face_id).json["error"]
            assert call(server, "/api/face.jpg", id=face_id).status == 200


def test_grouping_starts_with_the_server_and_the_audit_with_the_app_and_both_end_with_it(url, monkeypatch):
    begun = queue.Queue()

    def endless(kind, library):
        begun.put(kind)
        while True:
            library.catalog.snapshot.segments[0].read_catalog(library.catalog.store)
            time.sleep(0.01)

    monkeypatch.setattr(
        "faceindex.reviewing.review.compute_grouping", lambda _, library: endless("groups", library)
    )
    monkeypatch.setattr("faceindex.reviewing.review.compute_audit", lambda library: endless("audit", library))
    monkeypatch.setattr("faceindex.reviewing.surveys._QUICK", 0)
    with faceindex.serve(url, port=0) as server:
        assert begun.get(timeout=60) == "groups"
        assert call(server, "/api/query", PROBE).status == 200 and begun.empty()
        call(server, "/")
        assert begun.get(timeout=60) == "audit"
        assert all(call(server, f"/api/{route}").json["working"] for route in ("groups", "findings"))
    assert not server.review.groups(wait=60)["working"] and not server.review.findings(wait=60)["working"]


def test_two_seconds_after_an_erasure_nothing_of_the_person_is_given(server, url, tmp_path):
    doomed = shutil.copytree(url, tmp_path / "doomed")
    with faceindex.serve(doomed, port=0) as bereft:
        assert {call(each, "/api/query", PROBE).json["subject"] for each in (server, bereft)} == {"p3"}
        shutil.rmtree(doomed)
        faceindex.remove(url, subject="p3")
        time.sleep(2)
        assert list(call(bereft, "/api/query", PROBE).json) == ["error"]
    assert b"p3" not in call(server, "/api/query", PROBE).body + call(server, "/api/people").body
    for route in ("face.jpg", "photo.jpg"):
        assert call(server, f"/api/{route}", id="p3/0.png").status == 404


def test_clients_beside_a_writer_get_no_error_and_lose_no_decision(server, url, tmp_path):
    faces = call(server, "/api/search", count=1000).json["faces"]
    pile = [each for each in faces if each["id"].startswith("pile/20-")][:8]

    def client(number):
        replies = [
            call(server, "/api/query", PROBE),
            call(server, "/api/name", {"faces": [pile[number]], "person": f"name {number}"}),
            call(server, "/api/face.jpg", id=pile[number]["id"]),
            call(server, "/api/photo", id=pile[number]["id"]),
            call(server, "/api/groups"),
        ]
        return [reply.body for reply in replies if reply.status != 200]

    with ThreadPoolExecutor(9) as pool:
        adding = pool.submit(faceindex.add, photos(tmp_path / "more", [40], size=SIZE), url)
        assert list(pool.map(client, range(8))) == [[]] * 8
    assert adding.result().changes["added"] == 4
    assert [rows(url)[each["id"]]["subject"] for each in pile] == [f"name {number}" for number in range(8)]


@contextlib.contextmanager
def command(url):
    arguments = [sys.executable, "-m", "faceindex", "serve", url, "--port", "0", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield SimpleNamespace(**json.loads(process.stdout.readline()), process=process)
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_a_server_that_is_killed_has_lost_no_acknowledged_decision(url):
    acknowledged = {}
    with command(url) as first, ThreadPoolExecutor(1) as pool:
        faces = [each for each in call(first, "/api/search").json["faces"] if not each["subject"]]
        assert call(first, "/api/ignore", {"faces": faces[:1]}).status == 200

        def name_all():
            for number, each in enumerate(faces[1:]):
                if call(first, "/api/name", {"faces": [each], "person": f"name {number}"}).status == 200:
                    acknowledged[each["id"]] = f"name {number}"

        naming = pool.submit(name_all)
        while len(acknowledged) < 5 and not naming.done():
            time.sleep(0.01)
        first.process.kill()

    with command(url) as second:
        names = {each["id"]: each["subject"] for each in call(second, "/api/search").json["faces"]}
        assert len(acknowledged) >= 5 and acknowledged.items() <= names.items()
        assert call(second, "/api/ignored").json["faces"][0]["id"] == faces[0]["id"]
        assert call(second, "/api/info", headers={"Authorization": f"Bearer {first.token}"}).status == 401
        second.process.send_signal(signal.SIGINT)
        assert second.process.communicate() == ("", "") and second.process.returncode == 130
    assert faceindex.verify(url)["ok"]


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_answer_that_breaks_the_schema(server, monkeypatch):
    schemathesis = pytest.importorskip("schemathesis")
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    schema = schemathesis.openapi.from_dict(call(server, "/openapi.json").json)
    checks = [not_a_server_error, response_schema_conformance, status_code_conformance]
    tried = set()
    for result in schema.get_all_operations():

        @settings(max_examples=8, suppress_health_check=list(HealthCheck))
        @given(result.ok().as_strategy())
        def send(case):
            tried.add(case.operation.label)
            case.call_and_validate(
                server.url, headers={"Authorization": f"Bearer {server.token}"}, checks=checks
            )

        send()
    assert len(tried) > 25
