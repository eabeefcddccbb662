"""What a release stored opens, whole, in every later one. Each zip holds a small index of synthetic faces."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import faceindex
from faceindex.store.snapshot import FORMAT
from tests.support import photos, rows


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_index_still_answers_and_takes_changes(version, tmp_path, client, kernel):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.zip"), tmp_path)
    url = tmp_path / "index"
    index, stored = faceindex.Index.open(url), rows(url)
    assert faceindex.verify(url)["images"] == len(stored) == 10
    (answer,) = index.identify(tmp_path / "p1-0.png")
    assert (answer["subject"], answer["matches"][0]["id"]) == ("p1", "p1/0.png")
    assert answer["matches"][0]["distance"] <= 2  # Another CPU may round a descriptor's byte the other way.
    scene = cv2.copyMakeBorder(cv2.imread(str(tmp_path / "p1-0.png"), 0), *[40] * 4, cv2.BORDER_REPLICATE)
    assert np.allclose(faceindex.scan(index, scene)[0]["faces"][0]["box"], [40, 40, 64, 96], atol=12)

    assert faceindex.evaluate(url, client=client)["code_length"] == len(stored["p2/0.png"]["code"])
    faceindex.add(photos(tmp_path / "more", [9], size=(64, 96)), url, client=client)
    assert faceindex.remove(url, subject="p0", keep_model=True, client=client).changes["trained_on"]
    assert rows(url)["p2/0.png"] == stored["p2/0.png"]
    assert len(faceindex.fit(url, client=client)) == faceindex.evaluate(url, client=client)["probes"] == 12
