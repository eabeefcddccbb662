"""Images, vectors and descriptors: each a Zarr array of one uncompressed chunk with a checksum."""

import json
import math

import google_crc32c
import numpy as np

from faceindex.store.objects import Staging, Store


def write_array(staging: Staging, folder: str, *parts: np.ndarray) -> str:
    """The parts, one below another. Zarr's writer would copy them three times more."""
    shape, dtype = (sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype.newbyteorder("<")
    chunk = np.empty(math.prod(shape) * dtype.itemsize + 4, np.uint8)
    values = np.concatenate(parts, out=chunk[:-4].view(dtype).reshape(shape))
    chunk[-4:].view("<u4")[0] = google_crc32c.value(values)
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
    }
    return staging.write(folder, "zarr", json.dumps(metadata).encode(), chunk.data)


def read_array(store: Store, name: str) -> np.ndarray:
    """A read-only view of the checked bytes. Zarr's reader would copy them twice, and take a missing
    chunk for black faces."""
    text, chunk = store.read(name)
    metadata = json.loads(text)
    dtype = np.dtype(metadata["data_type"]).newbyteorder("<")
    return np.frombuffer(chunk, dtype, math.prod(metadata["shape"])).reshape(metadata["shape"])
