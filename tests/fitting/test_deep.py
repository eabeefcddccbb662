"""The deep preset, on tiny networks and on faces that are aligned already."""

import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading

import cv2
import numpy as np
import pytest

import faceindex
from faceindex import DamagedIndexError, Index, InputError
from faceindex.faces import engine
from tests.networks import blind_detector, embed, embedder
from tests.support import QUICK, clusters, face, files, group, rows, save

pytestmark = pytest.mark.slow


def tinted(subject, shot):
    """RGB, with a colour of the subject's own."""
    tint = np.random.default_rng(subject).uniform(0.6, 1, 3)
    return (60 + 0.75 * face(subject, shot, (112, 112))[..., None] * tint).astype(np.uint8)


def library(folder, subjects=range(8), shots=range(4)):
    for subject in subjects:
        for shot in shots:
            save(folder / f"p{subject}" / f"{shot}.png", tinted(subject, shot)[..., ::-1])
    return folder


@pytest.fixture
def nets(tmp_path):
    return {"network": embedder(tmp_path / "net.onnx"), "detector": blind_detector(tmp_path / "blind.onnx")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return library(tmp_path_factory.mktemp("library") / "photos")


@pytest.mark.parametrize(("length", "scales_itself"), [(32, True), (128, False), (512, True), (512, False)])
def test_any_input_range_and_output_length(source, tmp_path, nets, length, scales_itself):
    embedder(nets["network"], length, scales_itself)
    index = faceindex.build(source, tmp_path / "index", preset="deep", **nets)
    faces = np.array([tinted(subject, shot) for subject in range(8) for shot in range(4)])
    assert np.array_equal(index.faces.compute(), faces)
    assert np.allclose(index.descriptors.compute(), embed(faces, length), atol=1e-5)
    assert index.info()["code_length"] == min(length, 128)
    assert np.array_equal(
        index.encode(faces), [row["code"] for _, row in sorted(rows(tmp_path / "index").items())]
    )
    assert np.array_equal(index.encode(faces[5]), index.encode(faces)[5:6])


def test_the_index_keeps_its_networks_and_every_command_uses_them(source, tmp_path, nets, place):
    faceindex.build(source, place, **nets)
    digest = hashlib.sha256(nets["network"].read_bytes()).hexdigest()
    nets["network"].unlink()
    nets["detector"].unlink()
    engine._idle_copies.cache_clear()
    assert not faceindex.build(source, place, preset="deep").changes["changed"]
    index = faceindex.add(library(tmp_path / "more", [20]), place)
    assert (index.info()["preset"], index.info()["network"]) == (
        "deep",
        {"name": "net.onnx", "sha256": digest},
    )
    (answer,) = faceindex.query(place, tinted(20, 1), draw=tmp_path / "sheet.png")
    assert answer["matches"][0].items() >= {"photo": "p20/1.png", "subject": "p20", "distance": 0}.items()
    assert faceindex.scan(place, np.zeros((300, 400, 3), np.uint8)) == [{"scene": 0, "faces": []}]
    probes = library(tmp_path / "probes", shots=[9])
    assert faceindex.evaluate(place, probes=probes, report=tmp_path / "r.html")["probes"] == 8
    assert faceindex.remove(place, subject="p0").changes["fitted"] and faceindex.verify(place)["ok"]
    assert rows(place)["p1/0.png"]["photo"] == "p1/0.png" and len(files(f"{place}/networks")) == 2


def test_pictures_keep_their_colours(source, tmp_path, nets):
    red = np.full((112, 112, 3), (200, 70, 70), np.uint8)
    faceindex.build(source, tmp_path / "index", **nets)
    list(faceindex.query(tmp_path / "index", red, draw=tmp_path / "sheet.png"))
    assert cv2.imread(str(tmp_path / "sheet.png"), cv2.IMREAD_COLOR_RGB)[50, 50].tolist() == [200, 70, 70]


def test_a_dark_face_is_lifted_before_it_is_embedded(source, tmp_path, nets):
    describe = faceindex.build(source, tmp_path / "index", **nets).contents.model.descriptor.describe
    dark, lifted = (np.full((1, 112, 112, 3), level, np.uint8) for level in (20, 60))
    dark[:, :16] = 255
    lifted[:, :16] = 255
    assert np.allclose(describe(dark), embed(lifted, 32), atol=5e-3)


def test_changing_the_network_or_the_preset(source, tmp_path, nets):
    url = tmp_path / "index"
    faceindex.build(source, url, **QUICK)
    with pytest.raises(InputError, match="needs faces in colour"):
        faceindex.fit(url, network=nets["network"])
    assert faceindex.build(source, url, **nets).faces.shape == (32, 112, 112, 3)
    assert faceindex.fit(url, network=embedder(tmp_path / "other.onnx", 64)).descriptors.shape == (32, 64)
    assert len(files(url / "networks")) == 2
    assert faceindex.fit(url, preset="paper").descriptors.shape == (32, 112 * 112)
    index = faceindex.build(source, url, preset="accurate", detector="none", detect=False)
    assert index.faces.shape == (32, 96, 64) and not files(url / "networks")


def test_the_stages_one_by_one_and_two_workers_give_the_same_codes(tmp_path, nets):
    source = library(tmp_path / "photos", range(3), range(2))
    faceindex.build(source, tmp_path / "whole", workers=2, **nets)
    url = tmp_path / "staged"
    faceindex.ingest(source, url, preset="deep", detector=nets["detector"])
    faceindex.fit(url, network=nets["network"])
    faceindex.encode(url)
    assert rows(url) == rows(tmp_path / "whole")


def test_a_job_file_and_compare(source, tmp_path, nets):
    shutil.copytree(source, tmp_path / "photos")
    job = tmp_path / "job.toml"
    job.write_text(
        'source = "photos"\nindex = "index"\npreset = "deep"\n'
        'network = "net.onnx"\ndetector = "blind.onnx"\n[compare]\nsplits = 1'
    )
    result = faceindex.run(job)
    assert result["build"]["size"] == [112, 112] and result["evaluate"]["probes"] == 32
    assert {"efm1", "accurate", "deep"} <= result["compare"]["methods"].keys()
    assert "Deep preset" in (tmp_path / "job-report.html").read_text()
    assert not faceindex.run(job)["build"]["changed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"network": "junk.onnx"}, "junk.onnx is no face network"),
        ({"network": "empty.onnx"}, "empty.onnx is no face network"),
        ({"network": "blind.onnx"}, "blind.onnx is no face network"),
        ({"network": "absent.onnx"}, "cannot read --network .*absent.onnx .it does not exist"),
        ({"size": "64x64"}, "turns a 64x64 RGB face"),
        ({"detector": "junk.onnx"}, "junk.onnx is no YuNet"),
        ({"detector": "net.onnx"}, "net.onnx is no YuNet"),
        ({"detector": "none"}, "needs YuNet"),
        ({"preset": "paper"}, "--network is for --preset deep"),
        ({"faces": "all", "detect": False}, "has to detect"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(source, tmp_path, nets, monkeypatch, capfd, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junk.onnx").write_text("<html>Not found</html>")
    (tmp_path / "empty.onnx").touch()
    with pytest.raises(InputError, match=cause):
        faceindex.build(source, "index", **nets | options)
    assert not (tmp_path / "index").exists() and not capfd.readouterr().err


def test_vectors_are_refused(tmp_path, nets):
    with pytest.raises(InputError, match="these are vectors"):
        faceindex.build(group(tmp_path / "v", vectors=clusters(np.arange(9))), tmp_path / "index", **nets)


def test_a_damaged_network_is_named(source, tmp_path, nets):
    url = tmp_path / "index"
    faceindex.build(source, url, **nets)
    for name in files(url / "networks"):
        (url / "networks" / name).write_bytes(b"junk")
    engine._idle_copies.cache_clear()
    with pytest.raises(DamagedIndexError, match=r"networks/.* is damaged"):
        Index.open(url).encode(tinted(0, 0))


@pytest.fixture
def hub(nets):
    """A stand-in for the hub on loopback, and the paths that were asked of it."""
    served = {"sface_2021dec.onnx": nets["network"], "yunet_2023mar.onnx": nets["detector"]}
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            found = next((path for name, path in served.items() if self.path.endswith(name)), None)
            data = found.read_bytes() if found and found.exists() else b""
            self.send_response(200 if data else 404)
            headers = {
                "X-Repo-Commit": "a" * 40,
                "ETag": hashlib.sha256(data).hexdigest(),
                "Content-Length": len(data),
            }
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


PINNED = """
import json, sys
from faceindex.cli.main import main
from faceindex.faces.downloads import DEFAULTS
for option, digest in json.loads(sys.argv[1]).items():
    DEFAULTS[option] = DEFAULTS[option]._replace(sha256=digest)
sys.exit(main(sys.argv[2:]))
"""


def test_the_networks_come_from_the_hub_by_name_and_by_digest(tmp_path, nets, hub):
    source = library(tmp_path / "photos", range(2), range(2))
    pins = {option: hashlib.sha256(path.read_bytes()).hexdigest() for option, path in nets.items()}
    settings = {
        "HF_ENDPOINT": hub[0],
        "HF_HOME": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "*",
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | settings

    def build(pins, index):
        arguments = ["build", source, tmp_path / index, "--preset", "deep", "--folders", "people"]
        command = [sys.executable, "-c", PINNED, json.dumps(pins), *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    done = build(pins, "index")
    assert (done.returncode, done.stderr) == (0, "") and "face_recognition_sface_2021dec.onnx" in done.stdout
    assert (
        "/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/face_detection_yunet_2023mar.onnx"
        in hub[1]
    )
    assert "is not the one that faceindex pins" in build({}, "other").stderr
    nets["network"].unlink()
    shutil.rmtree(tmp_path / "cache")
    done = build(pins, "other")
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "give it as --network" in done.stderr


def test_a_network_can_be_a_url(source, tmp_path, hub):
    given = {"network": f"{hub[0]}/sface_2021dec.onnx", "detector": f"{hub[0]}/yunet_2023mar.onnx"}
    info = faceindex.build(source, tmp_path / "index", **given).info()
    assert info["network"]["name"] == "sface_2021dec.onnx"
