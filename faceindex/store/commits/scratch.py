"""Arrays of numbers that only save time. A job does without those that it cannot write or read."""

import contextlib
import io
import zipfile

import numpy as np

from faceindex.store.objects import Staging, Store

SUFFIX = "npz"
_QUICKEST = 1  # Zstandard's level.


def write_numbers(staging: Staging, name: str, **arrays: np.ndarray) -> None:
    """Store named arrays, unless the index is read-only or its disk is full."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_ZSTANDARD, compresslevel=_QUICKEST) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    with contextlib.suppress(OSError):
        staging.put(name, buffer.getbuffer())


def read_numbers(store: Store, name: str) -> dict[str, np.ndarray]:
    """Return the arrays by their names, or none if the file is missing or damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(store.get(name))) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}  # Checks each CRC.
    except Exception:  # Damage shows as errors of many kinds.
        return {}
    return {member.removesuffix(".npy"): np.load(io.BytesIO(data)) for member, data in members.items()}
