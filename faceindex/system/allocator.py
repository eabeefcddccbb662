"""Keeping freed memory for the next photo, where the C library is glibc.

By default it hands each large array back to the system, which must then clear every page of the next one.
That takes a fifth of the time of decoding a camera's photo.
"""

import ctypes
import os
import platform

# By the names that glibc reads from the environment. `mallopt` knows them by number.
SETTINGS = frozendict(MALLOC_TRIM_THRESHOLD_=128 << 20, MALLOC_MMAP_THRESHOLD_=32 << 20)
_NUMBERS = frozendict(MALLOC_TRIM_THRESHOLD_=-1, MALLOC_MMAP_THRESHOLD_=-3)
_FRUGAL_BYTES = 1 << 20
_changed: list[str] = []


def keep_freed_memory() -> None:
    """Apply the settings to this whole process, except those that the user has set."""
    if platform.libc_ver()[0] == "glibc":
        _changed[:] = [name for name in SETTINGS if name not in os.environ]
    for name in _changed:
        ctypes.CDLL(None).mallopt(_NUMBERS[name], SETTINGS[name])


def return_freed_memory() -> None:
    """Undo `keep_freed_memory`, if it was called. A cluster's client decodes nothing, and stays small."""
    for name in _changed:
        ctypes.CDLL(None).mallopt(_NUMBERS[name], _FRUGAL_BYTES)
