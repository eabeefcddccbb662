"""The finished steps of a long search, kept in the index so that a killed job resumes.

A step holds row numbers and distances, and no code. Any commit clears the steps away, as the job's end does.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from faceindex.store.commits.scratch import SUFFIX, read_numbers, write_numbers
from faceindex.store.objects import WORK, Staging, Store, digest
from faceindex.version import installed_version

_TAG_DIGITS = 16


@dataclass(frozen=True)
class Steps:
    """One step of a job, or the whole of it. Without a `staging`, nothing is kept."""

    staging: Staging | None = None
    key: str = ""

    def of(self, *inputs: object) -> Steps:
        """Return the step within this one that has these inputs. An array must be contiguous."""
        # Each has a digest of its own, or two arrays could be cut elsewhere and give the same key.
        parts = [each.data if isinstance(each, np.ndarray) else repr(each).encode() for each in inputs]
        return replace(self, key=digest("".join([self.key, *map(digest, parts)]).encode()))

    def once(self, compute: Callable[..., np.ndarray], *arguments: object) -> np.ndarray:
        """Return `compute(*arguments)`, or what an earlier run got for this step."""
        if not self.staging:
            return compute(*arguments)
        name = self.staging.name(WORK, self.key, SUFFIX)
        kept = read_numbers(self.staging.store, name)
        if kept:
            return kept["result"]
        result = compute(*arguments)
        write_numbers(self.staging, name, result=result)
        return result


NOT_KEPT = Steps()


@contextlib.contextmanager
def resumable(store: Store, generation: int, *inputs: object) -> Iterator[Steps]:
    """Give the steps of the job that has these inputs, and delete them when it succeeds."""
    job = NOT_KEPT.of(installed_version(), *inputs)
    staging = Staging(store, generation, job.key[:_TAG_DIGITS])
    yield replace(job, staging=staging)
    with contextlib.suppress(OSError):
        store.overlapped(store.delete, filter(staging.owns, store.names(WORK)))
