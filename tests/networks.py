"""Tiny ONNX networks, so that the deep preset's plumbing is tested without any real weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def _save(path, nodes, outputs, constants, shape):
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=7), path)
    return path


def mixing(length):
    return np.random.default_rng(length).normal(size=(3 * 14 * 14, length)).astype(np.float32)


def embed(faces, length):
    """What `embedder` computes, for (n, 112, 112, 3) RGB."""
    blocks = (faces / 127.5 - 1).reshape(-1, 14, 8, 14, 8, 3).mean(axis=(2, 4))
    rows = blocks.transpose(0, 3, 1, 2).reshape(len(faces), -1) @ mixing(length)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def embedder(path, length=32, scales_itself=True):
    """A random mix of the means of 8 × 8 blocks."""
    scaling = [
        helper.make_node("Sub", ["input", "half"], ["centred"]),
        helper.make_node("Div", ["centred", "half"], ["x"]),
    ]
    nodes = [
        *scaling * scales_itself,
        helper.make_node(
            "AveragePool",
            ["x" if scales_itself else "input"],
            ["blocks"],
            kernel_shape=[8, 8],
            strides=[8, 8],
        ),
        helper.make_node("Flatten", ["blocks"], ["flat"]),
        helper.make_node("MatMul", ["flat", "mixing"], ["embedding"]),
    ]
    return _save(
        path, nodes, ["embedding"], {"half": np.float32([127.5]), "mixing": mixing(length)}, [1, 3, 112, 112]
    )


def blind_detector(path):
    """It has YuNet's outputs, and all are zero."""
    nodes = []
    constants = {}
    outputs = []
    for name, width in {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}.items():
        constants |= {
            f"{name}.w": np.zeros((width, 3, 1, 1), np.float32),
            f"{name}.shape": np.array([1, -1, width]),
        }
        for stride in (8, 16, 32):
            outputs.append(output := f"{name}_{stride}")
            nodes.append(
                helper.make_node(
                    "Conv",
                    ["input", f"{name}.w"],
                    [f"{output}.map"],
                    strides=[stride] * 2,
                    kernel_shape=[1, 1],
                )
            )
            nodes.append(helper.make_node("Reshape", [f"{output}.map", f"{name}.shape"], [output]))
    return _save(path, nodes, outputs, constants, [1, 3, "height", "width"])


def headed(path, shows_mixes=False, **filtering):
    """Four heads as YuNet has them, straight on the input. `filtering` changes their second convolutions."""
    random = np.random.default_rng(0)
    filtering = {"pads": [1, 1, 1, 1]} | filtering
    nodes = []
    constants = {}
    outputs = []
    for name, width in {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}.items():
        shapes = {"a": (width, 3, 1, 1), "b": width, "c": (width, 1, 3, 3), "d": width}
        constants |= {name + key: random.standard_normal(shape, np.float32) for key, shape in shapes.items()}
        mix = f"{name}.mix"
        nodes.append(helper.make_node("Conv", ["input", name + "a", name + "b"], [mix]))
        nodes.append(
            helper.make_node("Conv", [mix, name + "c", name + "d"], [name], group=width, **filtering)
        )
        outputs += [name, mix] if shows_mixes else [name]
    return _save(path, nodes, outputs, constants, [1, 3, "height", "width"])


def _around(source, path, before=(), after=(), constants=None, outputs=None):
    """Save a real network with nodes before its input "inner" and after its output "embedding"."""
    graph = onnx.load(source).graph
    renamed = {graph.input[0].name: "inner" if before else "input", graph.output[0].name: "embedding"}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [*before, *graph.node, *after]
    return _save(path, nodes, outputs or ["embedding"], weights | (constants or {}), [1, 3, 112, 112])


def in_convention(source, path, input_range, channel_order, with_length=False):
    """A network that takes RGB from 0 to 255, made to take another convention."""
    gain, offset = {"0 to 255": (1, 0), "-1 to 1": (127.5, 127.5), "0 to 1": (255, 0)}[input_range]
    mix = gain * np.eye(3, dtype=np.float32)[:: 1 if channel_order == "RGB" else -1]
    constants = {"mix": mix[:, :, None, None].copy(), "offset": np.full(3, offset, np.float32)}
    before = [helper.make_node("Conv", ["input", "mix", "offset"], ["inner"], kernel_shape=[1, 1])]
    if not with_length:
        return _around(source, path, before, [], constants)
    length = helper.make_node("ReduceL2", ["embedding"], ["length"], axes=[1])
    return _around(source, path, before, [length], constants, ["embedding", "length"])


def widened(source, path, strangers_cosine=0.1):
    """A network of 128 numbers, turned into 512 and shifted so that strangers have this mean cosine."""
    directions = np.linalg.qr(np.random.default_rng(1).normal(size=(512, 129))).Q.T.astype(np.float32)
    shift = directions[-1] * np.float32(np.sqrt(strangers_cosine / (1 - strangers_cosine)))
    after = [
        helper.make_node("ReduceL2", ["embedding"], ["length"], axes=[1]),
        helper.make_node("Div", ["embedding", "length"], ["direction"]),
        helper.make_node("Gemm", ["direction", "turn", "shift"], ["wide"]),
    ]
    return _around(source, path, [], after, {"turn": directions[:-1].copy(), "shift": shift}, ["wide"])
