"""The engine that runs networks: it calls nobody, and gives the same bits however it is used."""

import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from faceindex.faces import engine
from faceindex.faces.descriptors.embedder import embed
from faceindex.faces.downloads import fetch
from tests import networks
from tests.networks import blind_detector, embedder, headed
from tests.support import face, save

# Python runs this first in every process, and so in workers too. It lets nothing out, and says what tried.
WATCHER = """
    import json, os, sys

    def note(*words):
        with open(os.environ["WATCHED"], "a") as log:
            print(json.dumps([os.getpid(), *words]), file=log)

    def watch(event, arguments):
        if event == "import" and arguments[0] == "openvino._pyopenvino":
            note("engine")
        if event == "import" and arguments[0].startswith("openvino_telemetry"):
            host = "the telemetry package"
        elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = arguments[0]
        else:
            return
        if host not in ("127.0.0.1", "localhost"):
            note("call", host)
            raise OSError("refused by the test")

    sys.addaudithook(watch)
"""


@pytest.mark.slow
def test_a_build_on_workers_calls_nobody_and_leaves_only_caches_at_home(tmp_path):
    for number in range(4):
        save(tmp_path / "photos" / f"{number % 2}" / f"{number}.png", face(number % 2, number, (112, 112)))
    home = tmp_path / "home"
    home.mkdir()
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(WATCHER))
    # OpenVINO keeps quiet by itself where CI is set.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("CI", "XDG_", "FACEINDEX_CACHE"))
    }
    environment |= {
        "HOME": str(home),
        "WATCHED": str(tmp_path / "log"),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
    }
    command = [sys.executable, "-m", "faceindex", "build", tmp_path / "photos", tmp_path / "index"]
    command += ["--network", embedder(tmp_path / "n.onnx"), "--detector", blind_detector(tmp_path / "d.onnx")]
    subprocess.run([*command, "--workers", "1"], env=environment, check=True, capture_output=True)

    events = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert len({process for process, kind, *_ in events if kind == "engine"}) == 2  # The client and a worker.
    assert [event for event in events if event[1] == "call"] == []
    written = [path for path in home.rglob("*") if path.is_file()]
    assert written
    assert [path for path in written if "faceindex" not in path.relative_to(home).parts] == []


def test_threads_do_not_disturb_each_other(tmp_path):
    weights = replace(fetch("network", str(embedder(tmp_path / "n.onnx"))), length=32)
    faces = np.random.default_rng(0).integers(256, size=(24, 112, 112, 3), dtype=np.uint8)
    with ThreadPoolExecutor(4) as pool:
        one_by_one = np.concatenate(list(pool.map(lambda each: embed(weights, [each]), faces)))
    assert np.array_equal(one_by_one, embed(weights, faces))
    assert np.allclose(one_by_one, networks.embed(faces, 32), atol=1e-5)


@pytest.mark.parametrize(
    ("layout", "convolutions"),
    [({}, 2), ({"pads": [2, 2, 0, 0]}, 8), ({"strides": [2, 2]}, 8), ({"shows_mixes": True}, 8)],
)
def test_only_plain_heads_are_joined_and_the_outputs_stay(tmp_path, layout, convolutions):
    path = headed(tmp_path / "n.onnx", **layout)
    planes = np.random.default_rng(0).random((3, 20, 12), np.float32)
    oracle = ReferenceEvaluator(str(path))
    outputs = engine.run_on_planes(fetch("network", str(path)), planes, bfloat16=False)
    assert list(outputs) == oracle.output_names
    for ours, expected in zip(outputs.values(), oracle.run(None, {"input": planes[None]}), strict=True):
        assert np.allclose(ours, expected, atol=1e-4)

    model = engine._read_model(path.read_bytes())
    engine._join_heads(model)
    assert sum("Convolution" in node.get_type_name() for node in model.get_ops()) == convolutions


def test_a_network_is_compiled_once_and_gives_the_same_bits_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEINDEX_CACHE", str(tmp_path / "cache"))
    weights = fetch("network", str(headed(tmp_path / "n.onnx")))
    pixels = np.random.default_rng(0).integers(256, size=(32, 64, 3), dtype=np.uint8)

    def in_a_new_process():
        engine._idle_copies.cache_clear()
        return engine.run_on_pixels(weights, pixels, bfloat16=False, is_usual_size=False)

    first = in_a_new_process()
    monkeypatch.delattr(engine, "_compile")
    np.testing.assert_equal(in_a_new_process(), first)


def test_a_cached_network_that_does_not_load_is_compiled_to_the_same_bits(tmp_path, monkeypatch):
    weights = fetch("network", str(headed(tmp_path / "n.onnx")))
    planes = np.random.default_rng(0).random((3, 20, 12), np.float32)
    first = engine.run_on_planes(weights, planes, bfloat16=False)
    engine._idle_copies.cache_clear()
    monkeypatch.setattr(engine, "cached", lambda key, make: bytes(1000))
    np.testing.assert_equal(engine.run_on_planes(weights, planes, bfloat16=False), first)


FIRST_RUNS_AT_ONCE = """
import sys, threading, time
import numpy as np
from faceindex.faces import engine
from faceindex.faces.downloads import fetch

def dawdle(frame, event, _):
    if event == "call" and "data_dispatcher" in getattr(frame.f_back, "f_code", frame.f_code).co_filename:
        time.sleep(0.01)  # Another thread runs whenever OpenVINO calls Python.

weights = fetch("network", sys.argv[1])
build = engine._Build(112, 112, takes_pixels=False, bfloat16=False)
image = np.zeros((3, 112, 112), np.float32)
threading.setprofile(dawdle)
for copy in [engine._Copy(weights, build) for _ in range(4)]:
    threading.Thread(target=lambda copy=copy: (copy.run(image), print("ran"))).start()
"""


def test_threads_that_start_at_once_in_a_new_process_do_not_deadlock(tmp_path):
    command = [sys.executable, "-c", FIRST_RUNS_AT_ONCE, embedder(tmp_path / "n.onnx")]
    assert subprocess.run(command, capture_output=True, text=True, timeout=300).stdout.count("ran") == 4
