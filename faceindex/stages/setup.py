"""From a command's options and what the index has stored, to its alignment, its recipe and their networks."""

from dataclasses import replace

from faceindex.errors import InputError
from faceindex.faces.landmarks import SIZE
from faceindex.settings import Alignment, Networks, Options, Recipe, pick
from faceindex.store.snapshot import Fit
from faceindex.weights import Weights


def _preset(options: Options) -> str | None:
    """The one that the options name, or that `--network` implies."""
    if options.get("network") and options.get("preset") not in (None, "deep"):
        raise InputError("--network is for --preset deep")
    return "deep" if options.get("network") else options.get("preset")


def recipe_for(options: Options, fit: Fit | None, alignment: Alignment) -> Recipe:
    """The stored recipe with what is named changed. A preset resets it, and a method its dimensions."""
    named = _preset(options) or ("deep" if alignment.colour and not fit else None)
    resets = options.get("preset") or not fit or named not in (None, fit.recipe.preset)
    stored = None if resets or not fit else fit.recipe
    if stored and options.get("method") not in (None, stored.method):
        stored = replace(stored, code_length=None, pca_dims=None, whiten_dims=None)
    recipe = pick(Recipe, {**options, "preset": named}, stored)
    if options.get("whiten_dims") and recipe.method != "efm2":
        raise InputError("--whiten-dims applies to --method efm2 alone")
    return recipe


def alignment_for(options: Options, stored: Alignment) -> Alignment:
    """Going to the deep preset, or away from it, resets the faces' size and colour."""
    preset, given = _preset(options), pick(Networks, options).detector
    base = stored
    if preset and (deep := preset == "deep") != stored.colour:
        base = replace(base, colour=deep, size=(SIZE, SIZE) if deep else Alignment().size)
    finds = (
        (base.colour and not stored.colour) or given not in (None, "none") or options.get("faces") == "all"
    )
    crop = pick(Alignment, options).crop
    alignment = pick(
        Alignment, options, replace(base, detect=True, crop=None) if finds and not crop else base
    )
    if alignment.crop and alignment.detect:
        raise InputError("--crop and --detect both say where the face is: use one (`--crop none` clears it)")
    if alignment.faces == "all" and not alignment.detect:
        raise InputError("--faces all has to detect them, so it does not go with --crop or --no-detect")
    if given == "none" and alignment.colour:
        raise InputError("--preset deep needs YuNet's landmarks, so it does not go with --detector none")
    alignment = replace(alignment, detector=None if given == "none" else _detector(given, alignment))
    return alignment if alignment == stored else replace(alignment, straighten=True)


def _detector(location: str | None, alignment: Alignment) -> Weights | None:
    if location is None and (alignment.detector or not alignment.colour):
        return alignment.detector
    from faceindex.faces.detectors import check_detector
    from faceindex.faces.downloads import fetch

    if (weights := fetch("detector", location)) == alignment.detector:
        return alignment.detector
    check_detector(weights)
    return weights


def network_for(options: Options, recipe: Recipe, fit: Fit | None, alignment: Alignment) -> Weights | None:
    """The one that the index has stays, unless another is named."""
    location, stored = pick(Networks, options).network, fit and fit.network
    if recipe.preset != "deep" or recipe.descriptor:
        return None
    if not alignment.colour:
        raise InputError(
            "--preset deep needs faces in colour: `faceindex build --preset deep` reads them again"
        )
    from faceindex.faces.descriptors import inspect_network
    from faceindex.faces.downloads import fetch

    if location is None and stored and alignment.size == (SIZE, SIZE):
        return stored
    weights = inspect_network(
        stored if stored and location is None else fetch("network", location), alignment.size
    )
    return stored if weights == stored else weights
