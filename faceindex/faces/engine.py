"""The one module that runs an ONNX network: on OpenVINO, in the calling thread, on any number of threads."""

import functools
import hashlib
import importlib
import io
import os
import queue
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cv2
import numpy as np

from faceindex.errors import FaceIndexError
from faceindex.faces import heads
from faceindex.settings.weights import Weights
from faceindex.system.cache import cached

type Outputs = dict[str, np.ndarray]  # By name, in the network's order.

_CONVERTER = "openvino.tools.ovc"
_IN_THE_CALLING_THREAD = frozendict(INFERENCE_NUM_THREADS=1, NUM_STREAMS=0, ENABLE_CPU_PINNING=False)
_WITHOUT_BFLOAT16 = ("SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI")
_ANY = -1  # As the length of an axis.
_FEW_OPERATIONS = 30  # A network with no more gains nothing from bfloat16.
_BUILDS_KEPT = 8

_loading = threading.Lock()
# In a first run, OpenVINO fills C++ statics by calling Python. A second thread would wait for them while it
# holds the GIL, and the process would hang.
_first_run = threading.Lock()


class EngineError(FaceIndexError):
    """A file is no network, or the network does not take this input."""


def run_on_planes(weights: Weights, planes: np.ndarray, bfloat16: bool) -> Outputs:
    """Run a network on (3, height, width) floats. It rounds to `bfloat16` only if the CPU can."""
    _, height, width = planes.shape
    return _run(weights, _Build(height, width, takes_pixels=False, bfloat16=bfloat16), planes)


def run_on_pixels(weights: Weights, pixels: np.ndarray, bfloat16: bool, is_usual_size: bool) -> Outputs:
    """Run a network that takes any size on (height, width, 3) bytes.

    A usual size is compiled for, which takes a tenth of a second once, and saves time in each run.
    """
    height, width = pixels.shape[:2] if is_usual_size else (_ANY, _ANY)
    return _run(weights, _Build(height, width, takes_pixels=True, bfloat16=bfloat16), pixels)


@functools.cache
def has_bfloat16() -> bool:
    """Tell whether this CPU computes in bfloat16, which is nearly twice as fast as float32."""
    # OpenVINO does not notice when its kernels are held to older instructions.
    if _instruction_limit().upper() in _WITHOUT_BFLOAT16:
        return False
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class _Build(NamedTuple):
    """How a network is compiled."""

    height: int
    width: int
    takes_pixels: bool  # Bytes with the channels last, which it turns into planes of floats.
    bfloat16: bool


def _run(weights: Weights, build: _Build, image: np.ndarray) -> Outputs:
    """Run a copy that no other thread is using, and load another if all are busy."""
    idle = _idle_copies(weights.sha256, build)
    try:
        copy = idle.get_nowait()
    except queue.Empty:
        copy = _Copy(weights, build)
    outputs = copy.run(image)
    idle.put(copy)  # Unless it has raised an error.
    return outputs


@functools.lru_cache(_BUILDS_KEPT)
def _idle_copies(sha256: str, build: _Build) -> queue.LifoQueue[_Copy]:
    """Return the pool of idle copies of one build of a network. The arguments are only the cache's key."""
    return queue.LifoQueue()


class _Copy:
    """A compiled network. Threads cannot share one, because it keeps the input that it is working on."""

    def __init__(self, weights: Weights, build: _Build) -> None:
        self._label = weights.label
        self._has_run = False
        file = weights.read()
        _core()  # Outside the `try`, since an engine that does not load is no fault of the file.
        build = build._replace(bfloat16=build.bfloat16 and has_bfloat16())
        try:
            network = _load(file, build)
            self._names = [output.any_name for output in network.outputs]
            self._request = network.create_infer_request()
        except MemoryError:
            raise
        except Exception as error:  # OpenVINO's errors have no base of their own.
            raise EngineError(f"{self._label} cannot be loaded as an ONNX network") from error

    def run(self, image: np.ndarray) -> Outputs:
        if self._has_run:
            return self._infer(image)
        with _first_run:
            outputs = self._infer(image)
        self._has_run = True
        return outputs

    def _infer(self, image: np.ndarray) -> Outputs:
        try:
            results = self._request.infer(image[None], share_inputs=True)
        except RuntimeError as error:
            raise EngineError(f"{self._label} cannot be run on an input of {image.shape}") from error
        return dict(zip(self._names, results.values(), strict=True))


def _load(file: bytes, build: _Build) -> Any:
    """Return a compiled network, from the cache if it can: that takes a quarter of the time of compiling."""

    def export() -> bytes:
        """Return a byte that says whether it rounds to bfloat16, and then OpenVINO's own form of it."""
        network, rounds = _compile(file, build)
        exported: io.BytesIO = network.export_model()
        return bytes([rounds]) + exported.getvalue()

    try:
        stored = cached((hashlib.sha256(file).digest(), build, _compiler()), export)
        return _core().import_model(io.BytesIO(stored[1:]), "CPU", _settings(bool(stored[0])))
    except RuntimeError, OSError:  # What only saves time must not stop a job.
        network, _ = _compile(file, build)
        return network


def _compile(file: bytes, build: _Build) -> tuple[Any, bool]:
    """Return the compiled network, and whether it rounds to bfloat16."""
    model = _read_model(file)
    model.reshape([1, 3, build.height, build.width])
    if build.takes_pixels:
        model = _taking_pixels(model)
    rounds = build.bfloat16 and len(model.get_ops()) > _FEW_OPERATIONS
    _join_heads(model)
    return _core().compile_model(model, "CPU", _settings(rounds)), rounds


def _settings(rounds: bool) -> dict[str, object]:
    # Left to itself, OpenVINO would round wherever it can, and to float16 on ARM.
    return {**_IN_THE_CALLING_THREAD, "INFERENCE_PRECISION_HINT": "bf16" if rounds else "f32"}


@functools.cache
def _compiler() -> tuple[object, ...]:
    """Return all that decides a compiled network, besides its file and its build. Homes can be shared."""
    facts = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("engine.py", "heads.py")]
    return _openvino().get_version(), facts, cv2.getCPUFeaturesLine(), _instruction_limit(), sources


def _instruction_limit() -> str:
    return os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")


# OpenVINO's types are not named here, since nothing but `_openvino` may import it.


def _read_model(file: bytes) -> Any:
    reader = _openvino().frontend.FrontEndManager().load_by_framework("onnx")
    return reader.convert(reader.load(io.BytesIO(file)))


def _taking_pixels(model: Any) -> Any:
    openvino = _openvino()
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    return steps.build()


def _join_heads(model: Any) -> None:
    passes = importlib.import_module("openvino.passes")  # `_openvino` has loaded its package.
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(model)
    heads.join(model, _openvino().opset13)


@functools.cache
def _core() -> Any:
    return _openvino().Core()


@functools.cache
def _openvino() -> ModuleType:
    """Import OpenVINO without its model converter, which sends telemetry as soon as it is imported.

    Nothing else in OpenVINO does. Every process that runs a network comes through here, so workers do too.
    """
    with _loading:
        if _CONVERTER in sys.modules:  # The caller's own program has already loaded it, or barred it.
            return importlib.import_module("openvino")
        # None makes its import fail, and OpenVINO then goes on without it.
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
        try:
            return importlib.import_module("openvino")
        finally:
            del sys.modules[_CONVERTER]
