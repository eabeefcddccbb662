"""The research sets as aligned faces, and indexes of parts of them."""

import itertools

import numpy as np
import zarr

import faceindex
from faceindex.settings import Alignment, Selection, pick
from faceindex.sources import list_source, load
from jobs.benchmarks.common import LFW_CROP

SETS = {"orl": {}, "yaleb": {"include": "*E[+-]??.pgm"}, "lfw": {"crop": LFW_CROP}}


def read(data, name):
    """Faces and their subjects' numbers, in the order in which `compare` sees them."""
    listing = list_source(data / name, pick(Selection, SETS[name]))
    loaded = load(listing.entries, pick(Alignment, SETS[name]))
    return loaded.data, np.unique(loaded.entries["subject"].to_pylist(), return_inverse=True)[1]


def places(labels, random):
    """Each image's place among its subject's, shuffled."""
    order = np.lexsort((random.random(len(labels)), labels))
    return (np.arange(len(labels)) - np.searchsorted(labels[order], labels[order]))[np.argsort(order)]


class Builder:
    """Builds many small indexes."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def __call__(self, faces, labels, **options):
        path = self.folder / str(next(self.numbers))
        group = zarr.create_group(path / "source")
        group.create_array("images", data=faces)
        group.create_array("subjects", data=labels)
        return faceindex.build(path / "source", path / "index", **options)
