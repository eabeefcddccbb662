"""Finding how a face network wants its input, by trying it on drawn faces.

An ONNX file does not say which range or channel order it was trained on, and runs on any. But only in its own
does it do what it was trained for: to move far for another face, and little for the same face disturbed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faceindex.errors import InputError
from faceindex.faces.descriptors.embedder import embed, outputs
from faceindex.faces.downloads import DEFAULTS
from faceindex.faces.engine import EngineError, has_bfloat16
from faceindex.imaging.synthetic import draw_faces
from faceindex.settings.weights import ChannelOrder, InputRange, Weights
from faceindex.system.machine import usable_cores
from faceindex.system.threads import map_on_threads

_MOST_LENGTH = 8192
_USUAL_SIZE = (112, 112)
_FACES = 6
_THREADS = 3
_SKIN = (1.2, 0.92, 0.75)  # Red, green and blue, over grey.
_SHIFT = 3  # Pixels.
_NOISE = 10  # Of 255.
_RANGES: tuple[InputRange, ...] = ("-1 to 1", "0 to 255", "0 to 1")  # The commonest first.
_CONSTANT = 1e-9
_BLIND = 0.1  # Of the best range's spread. A network that scales its own input sees small numbers as black.
_LEAST_SEPARATION = 4  # Of a face network. Random weights give about 1, and MobileFaceNet over 20.
_CLEARLY_BETTER_RANGE = 1.5
_CLEARLY_BETTER_ORDER = 1.15
_HARMLESS_ROUNDING = 0.005  # Of the distance between different faces.


@dataclass(frozen=True)
class _Trial:
    """A network in one convention, on some faces. It is run only as far as a measure is asked for."""

    weights: Weights
    faces: np.ndarray

    @cached_property
    def plain(self) -> np.ndarray:
        return _embed(self.weights, self.faces)

    @cached_property
    def spread(self) -> float:
        """The mean cosine distance between different faces, or 0 if the network overflows."""
        return float(self.plain.var(axis=0, ddof=1).sum()) if np.isfinite(self.plain).all() else 0

    @cached_property
    def separation(self) -> float:
        """The spread, over the distance between a face and itself, dimmed or shifted."""
        dimmed = self.moved_by(0.6 * self.faces + 20)
        shifted = self.moved_by(np.roll(self.faces, _SHIFT, axis=2))
        wobble = (dimmed + shifted) / 2
        return self.spread / max(wobble, _CONSTANT) if np.isfinite(wobble) else 0

    def moved_by(self, disturbed_faces: np.ndarray) -> float:
        return self.distance_to(_embed(self.weights, disturbed_faces))

    def distance_to(self, embeddings: np.ndarray) -> float:
        """Return the mean cosine distance from each face's plain embedding to this other one."""
        with np.errstate(all="ignore"):
            steps = embeddings - self.plain
            return float(np.vecdot(steps, steps).mean() / 2)


def inspected(weights: Weights, size: tuple[int, int]) -> Weights:
    """Return the weights with their output's length and their convention, or refuse what is no embedder."""
    weights = replace(weights, bfloat16=False)  # So that every CPU finds the same convention.
    faces = _drawn_faces(size)
    refusal = InputError(
        f"{weights.label} is no face network: give --network an ONNX file that turns a {size[0]}x{size[1]} "
        "RGB face into one vector"
    )
    try:
        embedding, *others = outputs(weights, faces[0])
    except EngineError:
        raise refusal from None
    is_vector = embedding.squeeze().ndim == 1 and embedding.size <= _MOST_LENGTH
    if not is_vector or any(other.size > 1 for other in others):
        raise refusal

    # A second output of one number is the embedding's length, as AdaFace gives it. That takes BGR.
    weights = replace(weights, length=embedding.size, channel_order="BGR" if others else "RGB")
    if weights.sha256 == DEFAULTS["network"].sha256:  # SFace's convention is published.
        weights = replace(weights, input_range="0 to 255", passed_trial=True)
    else:
        weights = _in_best_convention(weights, faces)
    return replace(weights, bfloat16=_bears_bfloat16(weights, faces))


def _in_best_convention(weights: Weights, faces: np.ndarray) -> Weights:
    trials = [_Trial(replace(weights, input_range=each), faces) for each in _RANGES]
    if max(trial.spread for trial in trials) < _CONSTANT:
        raise InputError(f"{weights.label} is no face network: it gives the same vector for every face")
    best = _in_best_range(trials)
    passed = best.separation >= _LEAST_SEPARATION
    return replace(_in_best_order(best).weights if passed else best.weights, passed_trial=passed)


def passes_trial(weights: Weights) -> bool:
    """Return whether the network, in the convention that it has, tells drawn faces apart."""
    if weights.sha256 == DEFAULTS["network"].sha256:
        return True
    try:
        return _Trial(weights, _drawn_faces(_USUAL_SIZE)).separation >= _LEAST_SEPARATION
    except EngineError:  # It takes another size.
        return False


def _drawn_faces(size: tuple[int, int]) -> np.ndarray:
    """Return some people's faces, in a colour of skin."""
    grey = draw_faces(np.arange(_FACES), np.zeros(_FACES, int), size)
    return np.clip(grey[..., None] * np.array(_SKIN), 0, 255)


def _embed(weights: Weights, faces: np.ndarray) -> np.ndarray:
    """Embed a few faces on several threads, since the whole job waits for the trials."""

    def embed_one(face: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # A wrong range may overflow.
            return embed(weights, [face])[0]

    return np.array(list(map_on_threads(embed_one, faces, min(usable_cores(), _THREADS))), np.float64)


def _in_best_range(trials: list[_Trial]) -> _Trial:
    """Choose the commonest range in which the network sees anything, unless another is clearly better."""
    widest = max(trial.spread for trial in trials)
    best, *rivals = (trial for trial in trials if trial.spread >= _BLIND * widest)
    for rival in rivals:
        needed = max(_CLEARLY_BETTER_RANGE * best.separation, _LEAST_SEPARATION)
        # Where all faces crowd together, a disturbance moves them little too.
        spreads_as_far = rival.spread >= best.spread / 2
        if spreads_as_far and rival.separation >= needed:
            best = rival
    return best


def _in_best_order(trial: _Trial) -> _Trial:
    """Swap red and blue, if the network is then clearly steadier under noise, as it is on skin it knows."""
    noise = np.random.default_rng(0).normal(0, _NOISE, (*trial.faces.shape[:3], 1))
    noisy = np.clip(trial.faces + noise, 0, 255)
    other_order: ChannelOrder = "RGB" if trial.weights.channel_order == "BGR" else "BGR"
    swapped = _Trial(replace(trial.weights, channel_order=other_order), trial.faces)
    return swapped if _CLEARLY_BETTER_ORDER * swapped.moved_by(noisy) < trial.moved_by(noisy) else trial


def _bears_bfloat16(weights: Weights, faces: np.ndarray) -> bool:
    """Tell whether this CPU has bfloat16, and rounding to it moves the embeddings by next to nothing."""
    if not has_bfloat16():
        return False
    trial = _Trial(weights, faces)
    rounded = _embed(replace(weights, bfloat16=True), faces)
    return trial.distance_to(rounded) < _HARMLESS_ROUNDING * trial.spread
