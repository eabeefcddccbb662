import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real research data."""
    folder = os.environ.get("FACEINDEX_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FACEINDEX_TEST_DATA names no folder")
    return Path(folder).resolve()
