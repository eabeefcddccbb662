"""Holding BLAS to one thread."""

import functools
import os
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController
lazy from scipy.linalg import blas

from faceindex.system.process import while_wanted


@functools.cache
def _blas_libraries() -> ThreadpoolController:
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # Or it will start with one, whenever it is needed.
        _ = blas  # Using the name loads SciPy's own BLAS, which could not be found otherwise.
    return ThreadpoolController().select(user_api="blas")


@while_wanted
def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, which gives the same sums on any machine. Our own threads fill the cores.

    More would also spin while they wait for one another, at many times the cost on a busy machine.
    """
    return _blas_libraries().limit(limits=1)
