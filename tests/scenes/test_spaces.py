import io

import numpy as np
import pytest

from faceindex.errors import InputError
from faceindex.imaging.synthetic import draw_faces, draw_scene
from faceindex.scenes import FaceSpace, find_faces
from faceindex.scenes.spaces import Subspace


def test_subspace_agrees_with_the_svd():
    random = np.random.default_rng(0)
    vectors = (
        3 + 5 * random.normal(size=(200, 4)) @ random.normal(size=(4, 60)) + random.normal(size=(200, 60))
    )
    space = Subspace.fit(vectors.astype(np.float32), 4)
    centred = vectors - vectors.mean(axis=0)
    _, values, axes = np.linalg.svd(centred, full_matrices=False)
    residuals = ((centred @ axes[4:].T) ** 2).sum(axis=1)
    np.testing.assert_allclose(space.distances(vectors), residuals, rtol=1e-2)
    np.testing.assert_allclose(space.variances, [*values[:4] ** 2 / 200, residuals.mean() / 56], rtol=1e-2)


@pytest.mark.parametrize("aspect", [None, 2 / 3])
def test_a_stored_space_finds_the_same_faces(aspect):
    faces = draw_faces(range(20), [0] * 20)
    file = io.BytesIO()
    np.savez(file, **FaceSpace.learn(faces, aspect).arrays())
    file.seek(0)
    stored = FaceSpace.from_arrays(np.load(file, allow_pickle=False))
    scene, _ = draw_scene([30, 31], (400, 300))
    for rule in ("gradients", "literal"):
        assert find_faces(scene, stored, rule=rule) == find_faces(
            scene, FaceSpace.learn(faces, aspect), rule=rule
        )
    assert len(find_faces(scene, stored)) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 96, 64), (2, 8, 8), (2, 512, 512), (3, 8, 512), (3, 512, 8)])
@pytest.mark.parametrize("levels", [1, 256])
def test_any_faces_give_a_space_that_leaves_a_blank_scene_empty(shape, levels):
    space = FaceSpace.learn(np.random.default_rng(0).integers(levels, size=shape, dtype=np.uint8))
    assert all(np.isfinite(array).all() for array in space.arrays().values())
    assert find_faces(np.full((200, 300), 90, np.uint8), space) == []


def test_other_arrays_are_refused():
    for faces in (np.zeros((0, 96, 64), np.uint8), np.zeros((96, 64), np.uint8), np.zeros((2, 96, 64))):
        with pytest.raises(InputError, match="uint8 faces"):
            FaceSpace.learn(faces)
