"""Images, vectors and descriptors: each a Zarr array of one uncompressed chunk with a checksum."""

import json
import math
from typing import Any

import numpy as np

from faceindex.storage.objects import Stage, Store


def write_array(stage: Stage, folder: str, array: np.ndarray) -> str:
    import zarr
    from zarr.codecs import Crc32cCodec

    files: dict[str, Any] = {}
    config: Any = {"write_empty_chunks": True}
    zarr.create_array(files, data=array, chunks=array.shape, compressors=Crc32cCodec(), config=config)
    metadata = files.pop("zarr.json")
    (chunk,) = files.values()
    return stage.write(folder, "zarr", metadata.to_bytes(), memoryview(chunk.as_numpy_array()))


def read_array(store: Store, name: str) -> np.ndarray:
    """A read-only view of the checked bytes. Zarr's reader would copy them twice, and take a missing
    chunk for black faces."""
    text, chunk = store.read(name)
    metadata = json.loads(text)
    dtype = np.dtype(metadata["data_type"]).newbyteorder("<")
    return np.frombuffer(chunk, dtype, math.prod(metadata["shape"])).reshape(metadata["shape"])
