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


def keep_freed_memory() -> None:
    """Apply the settings to this whole process, for good, except those that the user has set."""
    if platform.libc_ver()[0] == "glibc":
        for name, value in SETTINGS.items():
            if name not in os.environ:
                ctypes.CDLL(None).mallopt(_NUMBERS[name], value)
