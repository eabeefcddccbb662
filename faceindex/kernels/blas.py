"""Holding BLAS to one thread."""

import contextlib
import threading
from collections.abc import Iterator
from functools import cached_property

from threadpoolctl import ThreadpoolController


class _OneBlasThread:
    """One BLAS thread gives the same sums on a machine of any size, and our own threads fill the cores.

    More would also spin while they wait for one another, at many times the cost on a busy machine.
    The limit is process-wide, so the last of several jobs to finish is the one that lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be found.

        return ThreadpoolController().select(user_api="blas")

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
