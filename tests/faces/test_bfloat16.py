"""Rounding to bfloat16, as far as it can be tested on any CPU."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from faceindex.faces import engine
from faceindex.faces.align import read_faces
from faceindex.faces.descriptors import inspect_network
from faceindex.faces.descriptors.embedder import embed
from faceindex.faces.downloads import fetch
from faceindex.settings.groups import Alignment
from tests.networks import embedder, headed

BFLOAT16 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


@pytest.fixture
def precisions(monkeypatch):
    """Those that OpenVINO is asked for."""
    asked = set()
    settings = engine._settings

    def recording_settings(rounds):
        asked.add(settings(rounds)["INFERENCE_PRECISION_HINT"])
        return settings(rounds)

    monkeypatch.setattr(engine, "_settings", recording_settings)
    engine._idle_copies.cache_clear()
    yield asked
    engine._idle_copies.cache_clear()


@pytest.mark.parametrize(
    ("make", "is_wanted", "cpu_has_it", "precision"),
    [
        (headed, True, True, "bf16"),
        (headed, True, False, "f32"),
        (headed, False, True, "f32"),
        (embedder, True, True, "f32"),
    ],
)
def test_a_large_network_rounds_where_it_may_and_can(
    tmp_path, monkeypatch, precisions, make, is_wanted, cpu_has_it, precision
):
    """OpenVINO takes the request on any CPU, and keeps to float32 if it must."""
    weights = fetch("network", str(make(tmp_path / "n.onnx")))
    planes = np.random.default_rng(0).random((3, 112, 112), np.float32)
    monkeypatch.setattr(engine, "has_bfloat16", lambda: cpu_has_it)
    outputs = engine.run_on_planes(weights, planes, is_wanted)
    assert precisions == {precision}
    for name, exact in engine.run_on_planes(weights, planes, False).items():
        assert outputs[name].dtype == np.float32
        assert np.abs(outputs[name] - exact).max() < 0.03 * np.abs(exact).max()


@pytest.mark.parametrize(("rounding", "is_allowed"), [(0.001, True), (0.5, False)])
def test_a_network_gets_bfloat16_only_if_that_does_it_no_harm(tmp_path, monkeypatch, rounding, is_allowed):
    def run_roughly(weights, planes, bfloat16):
        outputs = engine.run_on_planes(weights, planes, False)
        random = np.random.default_rng(0)
        error = rounding if bfloat16 else 0
        return {name: each * random.normal(1, error, each.shape) for name, each in outputs.items()}

    monkeypatch.setattr("faceindex.faces.descriptors.conventions.has_bfloat16", lambda: True)
    monkeypatch.setattr("faceindex.faces.descriptors.embedder.run_on_planes", run_roughly)
    weights = fetch("network", str(embedder(tmp_path / "n.onnx")))
    assert inspect_network(weights, (112, 112)).bfloat16 is is_allowed


def test_kernels_that_are_held_to_avx2_have_no_bfloat16(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "avx2")
    assert not engine.has_bfloat16.__wrapped__()


def rounding_by_itself(source, path):
    """Save a network whose convolutions have bfloat16's weights, and round their results to its 8 bits."""
    model = onnx.load(source)
    graph = model.graph
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    for tensor in graph.initializer:
        if tensor.name in kernels:
            rounded = numpy_helper.to_array(tensor).astype(BFLOAT16).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    graph.initializer.append(numpy_helper.from_array(np.float32(2**16), "lever"))
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if (
            node.op_type == "Conv"
        ):  # Adding a far larger number, and taking it away again, drops the low bits.
            name = node.output[0]
            node.output[0] = f"{name}.exact"
            nodes.append(helper.make_node("Mul", [f"{name}.exact", "lever"], [f"{name}.large"]))
            nodes.append(helper.make_node("Add", [f"{name}.exact", f"{name}.large"], [f"{name}.sum"]))
            nodes.append(helper.make_node("Sub", [f"{name}.sum", f"{name}.large"], [name]))
    rewritten = helper.make_graph(nodes, "rounding", graph.input, graph.output, graph.initializer)
    onnx.save(
        helper.make_model(rewritten, opset_imports=model.opset_import, ir_version=model.ir_version), path
    )
    return path


def test_real_networks_find_and_describe_the_same_faces_when_they_round(data, tmp_path):
    exact = [data.parent / "models" / name for name in ("yunet.onnx", "mobilefacenet.onnx")]
    if not all(path.exists() for path in exact):
        pytest.skip("there is no folder `models` beside the data")
    rounding = [rounding_by_itself(path, tmp_path / path.name) for path in exact]
    photos = [path.read_bytes() for path in sorted(data.glob("lfw/A*/*_0001.jpg"))[:20]]

    def embeddings(detector, network):
        alignment = Alignment(
            size=(112, 112), detect=True, deep=True, detector=fetch("detector", str(detector))
        )
        faces = [read_faces(photo, alignment)[0].pixels for photo in photos]
        return embed(replace(fetch("network", str(network)), length=128), faces)

    cosines = np.vecdot(embeddings(*exact), embeddings(*rounding))
    assert cosines.min() > 0.95
    assert 0.995 < np.median(cosines) < 0.99999  # It has rounded.
