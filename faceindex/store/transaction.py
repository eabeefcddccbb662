"""Changing an index: stage objects, commit the next snapshot, clean up.

Objects are staged under the generation that their writer hopes to commit. Once generation G exists, all
who staged for G or less have won or lost, so what G does not name among their objects is garbage, while a
higher generation belongs to a writer who is still at work. That rule needs no lock and no clock.
"""

import contextlib
import errno
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import TracebackType

from faceindex.errors import ConflictError, DamagedIndexError, InputError
from faceindex.paths import REQUESTS
from faceindex.store.objects import (
    CODES,
    DATA_FOLDERS,
    SNAPSHOTS,
    STAGED,
    WORK,
    Staging,
    Store,
    object_name,
    parse_name,
    staged,
)
from faceindex.store.snapshot import SUPERSEDED, Snapshot, find_latest, generations, latest, snapshot_name

WORTH_RESUMING = 60.0  # Seconds. A first build that fails sooner leaves nothing behind.
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EXDEV, errno.EINVAL)
_FILE_BROWSER_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


class Transaction:
    """One attempt to move an index from its latest snapshot, `base`, to the next."""

    def __init__(self, store: Store, create: bool = False) -> None:
        self.store = store
        self._start_from((find_latest(store) or _blank(store)) if create else latest(store))
        self._started = time.monotonic()
        self._committed = False

    def _start_from(self, base: Snapshot) -> None:
        self.base, self.staging = base, Staging(self.store, base.generation + 1)
        # Workers prove that they share our storage by seeing this file.
        self.marker = self._flag("writer")

    def _flag(self, suffix: str) -> str:
        return object_name(WORK, self.staging.generation, uuid.uuid4().hex, suffix)

    def __enter__(self) -> "Transaction":
        tidy(self.store)
        self._found_empty = not self.store.sizes()
        if not self.base.generation:
            self.store.make_private()
        try:
            self._put_marker()
            if not self.base.generation and _has_flag(self.store, "discarding"):
                # A failed build is deleting generation 1's objects, which would have the same names as ours.
                self._start_from(self.commit(self.base, force=True))
                self._committed = False
                self._put_marker()
        except BaseException as error:
            self.__exit__(type(error), error, error.__traceback__)
            raise
        return self

    def _put_marker(self) -> None:
        """Twice, to prove before any work that the storage refuses to create a file that exists."""
        try:
            self.store.put(self.marker, b"1\n", self.staging.generation, replace=False)
        except OSError as error:
            if error.filename2 is None or error.errno not in _NO_LINKS:
                raise
            fault = "has no hard links"
        else:
            try:
                self.store.put(self.marker, b"2\n", self.staging.generation, replace=False)
            except FileExistsError:
                return
            if max(generations(self.store), default=0) != self.base.generation:
                raise FileExistsError(self.marker)  # A rival has won, and cleared our marker away.
            fault = "ignores If-None-Match"
        raise InputError(
            f"the storage at {self.store.url} {fault}, so racing writers could lose rows: build elsewhere, "
            "and copy the index there to search it"
        )

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None:
            self.store.delete(self.marker)
            return
        with contextlib.suppress(OSError):  # The error at hand says more.
            self.store.delete(self.marker)
            if max(generations(self.store), default=0) == self.base.generation:
                self._discard_brief_first_build()
            elif (
                isinstance(error, DamagedIndexError | FileNotFoundError | FileExistsError)
                and not self._committed
            ):
                tidy(self.store)
                message = (
                    f"another writer changed {self.store.url} first; nothing was lost, so run this again"
                )
                raise ConflictError(message) from error

    def commit(self, snapshot: Snapshot, force: bool = False) -> Snapshot:
        """Publish the snapshot, unless it changes nothing. Any commit clears what other jobs had staged."""
        present = _objects(self.store)
        for name in snapshot.objects():
            if name not in present and staged(name) not in present:
                self.store.read(name)  # Says what is missing.
        if snapshot == self.base and not force:
            return snapshot
        snapshot = replace(snapshot, generation=self.staging.generation)
        self.store.put(
            snapshot_name(snapshot.generation), snapshot.to_bytes(), snapshot.generation, replace=False
        )
        self._committed = True
        tidy(self.store)
        return snapshot

    def _discard_brief_first_build(self) -> None:
        """A rival's marker goes only after its commit, and a later rival sees our flag. So none is missed."""
        if self._found_empty and time.monotonic() - self._started < WORTH_RESUMING:
            store, flag = self.store, self._flag("discarding")
            store.put(flag, b"", self.staging.generation)
            try:
                doomed = _objects(store) - {flag}
                if not _has_flag(store, "writer") and not generations(store):
                    for name in doomed:
                        store.delete(name)
            finally:
                store.delete(flag)
            store.remove_if_empty()


def _has_flag(store: Store, suffix: str) -> bool:
    return any(name.endswith(f".{suffix}") for name in store.sizes(WORK))


def is_unfinished(store: Store, snapshot: Snapshot) -> bool:
    """Whether a job has staged anything that the snapshot does not name."""
    return any(not name.endswith(".writer") for name in _objects(store) - set(snapshot.objects()))


def _objects(store: Store) -> set[str]:
    return {name for folder in DATA_FOLDERS for name in store.sizes(folder) if parse_name(name)}


def _blank(store: Store) -> Snapshot:
    """The base of a new index, whose place must be empty or hold only an unfinished first build."""
    names = [name for name in store.sizes() if name not in _FILE_BROWSER_LITTER]
    ours = set(names) <= {SNAPSHOTS, *DATA_FOLDERS}
    inside = (name for folder in names for name in store.sizes(folder))
    if store.is_file() or not ours or not all(map(parse_name, inside)):
        if snapshot := find_latest(store):  # A racing first build has just finished.
            return snapshot
        raise InputError(f"{store.url} is not empty and is not an index: choose a new folder")
    return Snapshot()


def tidy(store: Store) -> None:
    """Bring the files into line with the latest snapshot. Any writer may do this, at any time."""
    done = None
    # If a commit lands meanwhile, a part that we moved may be stale: go round again.
    while (snapshot := find_latest(store)) and snapshot.generation != done:
        live, done = set(snapshot.objects()), snapshot.generation
        store.sync(snapshot_name(done))  # Or a power cut could bring back one whose objects are gone.
        parts = {staged(name): name for name in live if name.startswith(CODES)}
        with ThreadPoolExecutor(REQUESTS) as pool:
            for folder in DATA_FOLDERS:
                unnamed = store.sizes(folder).keys() - live - parts.keys()
                list(
                    pool.map(
                        store.delete, [n for n in unnamed if (parsed := parse_name(n)) and parsed[0] <= done]
                    )
                )
                if folder == CODES:  # Now that the parts they replace are gone.
                    list(
                        pool.map(
                            store.publish, [parts[name] for name in store.sizes(STAGED) if name in parts]
                        )
                    )
        for generation, size in generations(store).items():
            if generation < done and size != len(SUPERSEDED):
                with contextlib.suppress(FileNotFoundError):  # A later winner took our scratch file.
                    store.put(snapshot_name(generation), SUPERSEDED, done + 1)
