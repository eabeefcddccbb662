import cv2
import numpy as np
import pytest

import faceindex
from faceindex.faces.quality import _middles, quality
from tests.support import QUICK, face, photos, rows, save


@pytest.mark.parametrize("size", [(8, 8), (64, 96), (112, 112), (300, 200)])
def test_it_lies_between_0_and_1_and_is_the_same_in_any_batch(size):
    faces = np.array([face(subject, 0, size) for subject in range(5)] + [np.zeros(size[::-1], np.uint8)])
    values = quality(faces)
    assert values.min() == 0 < values.max() <= 1
    assert values.tolist() == [quality(each[None])[0] for each in faces]


def test_blur_lowers_it_and_noise_does_not_bring_it_back():
    sharp = face(0, 0, (112, 112))
    blurred = [cv2.GaussianBlur(sharp, (0, 0), sigma) for sigma in (1, 2, 4)]
    noisy = np.clip(blurred[-1] + np.random.default_rng(0).normal(0, 6, sharp.shape), 0, 255).astype(np.uint8)
    *falling, with_noise = quality(np.array([sharp, *blurred, noisy]))
    assert falling == sorted(falling, reverse=True)
    assert with_noise < 0.5 < falling[0]


def test_a_sources_own_column_of_that_name_wins(tmp_path):
    photos(tmp_path, range(4), range(2))
    lines = [f"p{subject}/{shot}.png,p{subject},grade {shot}" for subject in range(4) for shot in range(2)]
    (tmp_path / "list.csv").write_text("\n".join(["path,subject,quality", *lines]))
    index = faceindex.build(tmp_path / "list.csv", tmp_path / "index", **QUICK)
    assert {row["quality"] for row in rows(tmp_path / "index").values()} == {"grade 0", "grade 1"}
    (answer,) = index.identify(save(tmp_path / "probe.png", face(1, 1)), where="quality=grade 1")
    assert [match["quality"] for match in answer["matches"]] == ["grade 1"] * 4


@pytest.mark.parametrize("shape", [(96, 64), (112, 112, 3), (112, 92), (56, 56), (57, 30), (55, 40), (12, 9)])
def test_faces_of_any_size_are_measured_alike_alone_and_together(shape):
    faces = np.random.default_rng(0).integers(256, size=(128, *shape), dtype=np.uint8)
    assert np.array_equal(_middles(faces), [_middles(face[None])[0] for face in faces])
