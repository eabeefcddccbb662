"""What a manifest says of its index, for people and their scripts."""

from typing import Any

from faceindex.errors import InputError
from faceindex.storage.manifest import FORMAT, Fit, Manifest
from faceindex.storage.objects import Store


def facts(store: Store, manifest: Manifest) -> dict[str, Any]:
    fit, framing, sources = manifest.fit, manifest.framing, manifest.sources.values()
    design = fit.design if fit else {}
    return {
        "index": store.url,
        "images": manifest.images,
        "subjects": manifest.subjects,
        "code_length": design.get("code_length"),
        "rejected": sum(source.rejected for source in sources),
        "rejects": [store.locate(source.rejects) for source in sources if source.rejects],
        "synthetic": any(source.synthetic for source in sources),
        "encoded": manifest.encoded,
        "preset": fit and fit.recipe.preset,
        "descriptor": fit and fit.descriptor,
        **{name: design.get(name) for name in ("method", "pca_dims", "whiten_dims")},
        "trained_images": fit and fit.images,
        "size": None if manifest.vector_length else list(framing.size),
        "crop": framing.crop and list(framing.crop),
        "detect": framing.detect,
        "vector_length": manifest.vector_length,
        **vars(manifest.decision),
        "sources": list(manifest.sources),
        "format": FORMAT,
        "generation": manifest.generation,
    }


def searchable(store: Store, manifest: Manifest) -> Fit:
    """The fit of an index that has codes."""
    if not manifest.fit or not manifest.encoded:
        steps = "`faceindex encode`" if manifest.fit else "`faceindex fit` and `faceindex encode`"
        raise InputError(f"{store.url} has no codes yet: run {steps}")
    return manifest.fit


def check_kind(manifest: Manifest, vector_length: int | None, what: str) -> None:
    """Refuse images for an index of vectors, and the reverse."""
    if vector_length != manifest.vector_length:
        theirs, ours = (
            f"vectors of length {n}" if n else "images" for n in (vector_length, manifest.vector_length)
        )
        raise InputError(f"{what} is for an index of {theirs}, but this one holds {ours}")
