import numpy as np
import pytest
from scipy.spatial.distance import cdist

import faceindex
from faceindex.settings import METHODS
from tests.support import SIZE, clusters, face, group, photos, save


def test_a_fixed_protocol_gives_the_rates_of_face_coder(client, tmp_path):
    subjects, shots = np.divmod(np.arange(300), 3)
    faces = np.array([face(*pair) for pair in zip(subjects, shots, strict=True)])
    lines = [
        f"{save(tmp_path / f'{i}.png', faces[i]).name},{subjects[i]},{'train' if shots[i] < 2 else 'Probe'}"
        for i in range(300)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,subject,split", *lines]))
    result = faceindex.compare(tmp_path / "list.csv", size=SIZE, report=tmp_path / "page.html", client=client)
    assert (result["protocol"], result["splits"], result["probes"]) == ("fixed", 1, 100)
    assert list(result["methods"]) == [*METHODS, "accurate"]
    rows, train = faces.reshape(300, -1), shots < 2
    for method in METHODS:
        curve = {point["features"]: point["rank1"] for point in result["methods"][method]["curve"]}
        assert curve[44] == result["methods"][method]["rank1"]
        for length in (12, 44):
            codes = faceindex.FaceCoder(method, length).fit(rows[train], subjects[train]).transform(rows)
            nearest = cdist(codes[~train], codes[train].reshape(100, 2, -1).mean(axis=1)).argmin(axis=1)
            assert curve[length] == pytest.approx(
                (nearest == np.arange(100)).mean(), abs=0.031
            )  # Rounding to int8.
    assert sum(result["spectra"]["pca"]) == pytest.approx(1) and list(result["spectra"]["within"]) == [
        "30",
        "40",
        "50",
        "100",
    ]


def test_random_splits_are_seeded_and_count_what_they_drop(client, tmp_path):
    folder = photos(photos(tmp_path / "photos", range(10), range(5)), range(10, 13), range(2))
    for shot in range(3):
        save(folder / "copies" / f"{shot}.png", face(50, 0))
    first, second, other = (
        faceindex.compare(folder, size=SIZE, splits=2, seed=seed, client=client) for seed in (0, 0, 1)
    )
    assert first == second != other
    assert (first["subjects"], first["dropped_subjects"], first["probes"], first["duplicates"]) == (
        11,
        3,
        30,
        1,
    )


def test_one_training_image_leaves_only_the_methods_that_need_no_pairs(client, tmp_path):
    labels = np.arange(60) // 3
    result = faceindex.compare(
        group(tmp_path / "v", labels, vectors=clusters(labels, 30, 0.1)), train_per_subject=1, client=client
    )
    assert {name: method["rank1"] for name, method in result["methods"].items()} == {
        "eigenfaces": 1,
        "accurate": 1,
    }
    assert set(result["skipped"]) == set(METHODS[1:])
    with pytest.raises(faceindex.InputError, match="no subject has the 4 images"):
        faceindex.compare(tmp_path / "v", train_per_subject=3, client=client)
