import gc
import logging
import os
import shutil
import signal
import uuid
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest
from hypothesis import settings

from faceindex.kernels.choice import available, chosen_tile
from faceindex.store.objects import Store
from tests.buckets import UnorderedListing
from tests.remembering import remember_calibrations

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["FACEINDEX_PROGRESS_SECONDS"] = "0"  # Or a busy machine would add lines to standard error.
gc.set_threshold(200_000, 20, 20)  # As the command line does. Collecting took a tenth of the tests' time.
dask.config.set({"distributed.worker.profile.enabled": False})
# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_FIXTURES = {"browser", "client", "data", "s3_server"}
# These test what is read and stored, not how thresholds are found.
NOT_OF_CALIBRATION = {"cli", "editing", "execution", "ingestion", "sources", "store", "workspace", "writing"}


def pytest_collection_modifyitems(items):
    """Tests that need a cluster, real photos or S3 are slow, so `make quick` leaves them out."""
    for item in items:
        on_s3 = hasattr(item, "callspec") and item.callspec.params.get("place") == "s3"
        if on_s3 or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps the tests' networks out of the user's cache."""
    os.environ["FACEINDEX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The folder of real research data."""
    folder = os.environ.get("FACEINDEX_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FACEINDEX_TEST_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture(params=available())
def kernel(request, monkeypatch):
    """Runs a test on each kernel that this CPU has."""
    monkeypatch.setenv("FACEINDEX_KERNEL", request.param)
    return chosen_tile()


@pytest.fixture(scope="session")
def s3_server():
    """A moto server on loopback, and the environment that points every client at it."""
    from moto.server import ThreadedMotoServer, create_backend_app

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy-key-id")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-key")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        server._server.app = create_backend_app("s3")  # To find the service would double each request's cost.
        patch.setenv("AWS_ENDPOINT_URL", "http://{}:{}".format(*server.get_host_and_port()))
        yield server
        server.stop()


@pytest.fixture
def s3(s3_server):
    """A prefix in a new, empty bucket."""
    import s3fs

    bucket = uuid.uuid4().hex
    s3fs.S3FileSystem().mkdir(bucket)
    return f"s3://{bucket}/prefix"


@pytest.fixture
def directory_bucket(s3, s3_server, monkeypatch):
    """The prefix `s3`, on a server that now lists as S3's directory buckets do."""
    server = s3_server._server
    monkeypatch.setattr(server, "app", UnorderedListing(server.app))
    return s3


@pytest.fixture(scope="session")
def client():
    """One small cluster in this process. A command that is not given it runs on threads."""
    from distributed import Client

    quiet = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL, "memory_limit": 0}
    with Client(
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        threads_per_worker=2,
        n_workers=1,
        set_as_default=False,
        **quiet,
    ) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    """Where an index can go, on each kind of storage."""
    return str(tmp_path / "in [1] dex*") if request.param == "disk" else request.getfixturevalue("s3")


@pytest.fixture
def bytes_read(monkeypatch):
    """Counts what this process reads of any index: its `total`, and its `requests`."""
    counts = SimpleNamespace(total=0, requests=0)
    get = Store.get

    def counted(*arguments):
        counts.requests += 1
        counts.total += len(data := get(*arguments))
        return data

    monkeypatch.setattr(Store, "get", counted)
    return counts


@pytest.fixture(autouse=True)
def _known_calibrations(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.path.relative_to(Path(__file__).parent).parts[0] in NOT_OF_CALIBRATION:
            remember_calibrations(patch)
        yield


@pytest.fixture(autouse=True)
def _audible_warnings(caplog):
    """A quiet cluster raises the level of pytest's own handler, which outlasts the test that started it."""
    caplog.handler.setLevel(logging.NOTSET)
