"""`serve`: running the application on threads of this process."""

import contextlib
import logging
import secrets
import threading
from collections.abc import Callable
from typing import Self

lazy import uvicorn

from faceindex.errors import FaceIndexError
from faceindex.settings.groups import Serving
from faceindex.settings.options import ServeOptions
from faceindex.settings.signatures import takes_options
from faceindex.system.paths import Location, unsigned
lazy from faceindex.reviewing.review import Review
lazy from faceindex.server.address import listen
lazy from faceindex.server.app import make_app
lazy from faceindex.server.guard import Guard

_POLL_SECONDS = 0.5  # Between looks for other writers' commits.
_IDLE_SECONDS = 3.0  # Without a decision, before the upkeep that decisions have put off is done.
_GRACE_SECONDS = 5  # For the requests that are under way when it stops.
_GROUPED_UNASKED = 250_000  # Faces. More take minutes, so they wait until someone opens the app.


class Server:
    """A running server. Programs send `token` to `url`, and a browser opens `page`."""

    def __init__(self, url: Location, serving: Serving) -> None:
        self.review = Review(url, read_only=serving.read_only, defer_upkeep=True)
        self.review.warm_up()
        app = make_app(self.review)
        address = listen(serving)
        self.url = address.url
        self.token = secrets.token_urlsafe()
        config = uvicorn.Config(
            Guard(app, self.token, address.hosts),
            ssl_certfile=serving.tls_cert,
            ssl_keyfile=serving.tls_key,
            access_log=False,  # It would hold the token, and people's names.
            log_config=None,
            log_level=logging.ERROR,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)
        self._stopping = threading.Event()
        self._answering = _started(lambda: self._uvicorn.run([address.listener]))
        while not self._uvicorn.started:
            self._answering.join(0.005)
            if not self._answering.is_alive():
                address.listener.close()
                raise FaceIndexError(f"the server for {self.url} could not start")
        if len(self.review.index) <= _GROUPED_UNASKED:
            self.review.begin(audit=False)
        # On two threads, so that a long upkeep never delays an erasure.
        self._chores = [
            _started(lambda: self._repeat(self.review.refresh)),
            _started(lambda: self._repeat(lambda: self.review.settle(_IDLE_SECONDS))),
        ]

    @property
    def page(self) -> str:
        return f"{self.url}/?token={self.token}"

    def wait(self) -> None:
        """Serve until another thread calls `stop`, or until Ctrl-C."""
        with self:
            while self._answering.is_alive():
                self._answering.join(_POLL_SECONDS)

    def stop(self) -> None:
        """Stop answering. Every decision that was acknowledged is in the index already."""
        self._stopping.set()
        self._uvicorn.should_exit = True
        for thread in (self._answering, *self._chores):
            thread.join()
        self.review.close(_GRACE_SECONDS)
        with contextlib.suppress(FaceIndexError, OSError):  # The next write will do it.
            self.review.settle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"Server({self.url!r})"

    def _repeat(self, chore: Callable[[], object]) -> None:
        """Do a chore until the server stops. A failure only earns a warning, since storage may return."""
        has_failed = False
        while not self._stopping.wait(_IDLE_SECONDS if has_failed else _POLL_SECONDS):
            try:
                chore()
                has_failed = False
            except Exception as error:
                if not has_failed:
                    logging.getLogger("faceindex").warning(unsigned(str(error)))
                has_failed = True


@takes_options("serve")
def serve(url: Location, *, options: ServeOptions) -> Server:
    """Start serving an index to a browser and to programs, and return once it answers."""
    return Server(url, options.serving)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
