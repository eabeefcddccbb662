"""Keeping an index in memory up with every writer's commits."""

import threading
import time
from collections.abc import Callable

from faceindex.errors import DamagedIndexError
from faceindex.index import Index
from faceindex.reviewing.faces import Faces
from faceindex.reviewing.view import View
from faceindex.store.snapshot import Snapshot
from faceindex.system.paths import Location

_TRUSTED_SECONDS = 1.5  # After so long, nothing is answered before the storage has been asked again.


class Follower:
    """Gives the index as it was at most a moment ago, and never as it was before a commit of our own."""

    def __init__(self, url: Location) -> None:
        self._asked_at = time.monotonic()
        self._committed_at = 0.0
        self._index = Index.open(url)
        self.store = self._index.store
        # The latest first. Views need one while a decision makes the next.
        self._recent: tuple[Faces, ...] = ()
        self._view: View | None = None
        self._viewing = threading.Lock()

    def refresh(self) -> bool:
        """Catch up now, and return False if there was nothing to catch up with."""
        began = time.monotonic()
        has_changed = self._index.refresh()
        self._asked_at = max(self._asked_at, began)
        return has_changed

    def note_commit(self) -> None:
        self._committed_at = time.monotonic()

    @property
    def index(self) -> Index:
        """If the storage cannot be asked, this raises, since someone may have been erased meanwhile."""
        if self._asked_at <= max(time.monotonic() - _TRUSTED_SECONDS, self._committed_at):
            self.refresh()
        return self._index

    def faces_at(self, snapshot: Snapshot) -> Faces:
        """Return the catalog of any snapshot, a draft's too. Only what differs from the last one is read."""
        recent = self._recent
        for earlier in recent:
            if (same := earlier.of_generation(snapshot)) is not None:
                return same
        faces = Faces.read(self.store, snapshot, recent[0] if recent else None)
        self.expect(faces)
        return faces

    def expect(self, faces: Faces) -> None:
        """Keep the catalog of a snapshot that may soon be asked for."""
        self._recent = (faces, *self._recent[:1])

    def read[Result](self, read: Callable[[View], Result]) -> Result:
        """Run `read` on the present view, and again if a commit took its objects away meanwhile."""
        while True:
            contents = self.index.contents
            try:
                with self._viewing:
                    if self._view is None or self._view.contents is not contents:
                        self._view = View(contents, self.faces_at(contents.snapshot))
                    view = self._view
                return read(view)
            except DamagedIndexError:
                self.refresh()
                if self._index.contents is contents:
                    raise
