import io
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from faceindex.errors import InputError
from faceindex.faces.align import faces_in, read_faces, read_in_step
from faceindex.faces.decoding.pixels import decode_grey
from faceindex.faces.detectors import Detection
from faceindex.faces.photo import Photo
from faceindex.settings.groups import Alignment

PLAIN = Alignment()


def align(image, alignment, **position):
    return faces_in(Photo.of_image(image, colour=False), alignment, **position)[0].pixels


def read_face(data, alignment, **position):
    return read_faces(data, alignment, **position)[0].pixels


def photo(width, height, grain=12):
    noise = np.random.default_rng(0).integers(0, 256, (height // grain + 2, width // grain + 2), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95, **options)
    return file.getvalue()


def mean_difference(a, b):
    assert a.dtype == np.uint8 and a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def area_average(pixels):
    return cv2.resize(pixels, PLAIN.size, interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("size", [(92, 112), (250, 250), (251, 333), (1203, 200), (70, 1001), (128, 192)])
def test_the_whole_image_is_stretched_like_an_area_average(size):
    image = photo(*size, grain=max(size) // 12)
    assert mean_difference(align(image, PLAIN), area_average(image)) < 1.5


def test_a_small_image_is_interpolated():
    image = photo(20, 31, grain=4)
    assert mean_difference(align(image, PLAIN), cv2.resize(image, PLAIN.size)) < 0.5


@pytest.mark.parametrize("position", [{}, {"eyes": (300, 400, 520, 440)}, {"box": (13, 7, 700, 800)}])
def test_detail_finer_than_the_face_does_not_alias(position):
    stripes = np.tile(np.array([0, 0, 255], np.uint8), (1000, 300))
    face = align(stripes, PLAIN, **position)[5:-5, 5:-5]
    assert abs(face.mean() - 85) < 2 and face.std() < stripes.std() / 7


def test_a_box_at_the_size_is_copied_and_overrides_the_crop():
    image = photo(200, 200)
    alignment = Alignment(crop=(1, 2, 64, 96))
    assert (align(image, alignment) == image[2:98, 1:65]).all()
    assert (align(image, alignment, box=(31, 17, 64, 96)) == image[17:113, 31:95]).all()


def test_a_larger_box_matches_cutting_it_out():
    image = photo(900, 700, grain=50)
    assert (
        mean_difference(align(image, PLAIN, box=(333, 101, 301, 555)), area_average(image[101:656, 333:634]))
        < 1.5
    )


def test_an_image_at_the_size_is_taken_as_aligned_unless_it_has_a_box():
    image = photo(64, 96)
    alignment = Alignment(crop=(77, 53, 96, 144), detect=True)
    assert (align(image, alignment) == image).all()
    assert (read_face(jpeg(image), alignment) == decode_grey(jpeg(image))).all()
    assert (
        mean_difference(align(image, alignment, box=(0, 0, 32, 48)), cv2.resize(image[:48, :32], PLAIN.size))
        < 1
    )


def test_detection_gives_the_box_and_sees_every_pixel(monkeypatch):
    image = photo(400, 400)
    seen = []

    def main_faces(photo):
        seen.append(photo.finest.pixels.shape)
        return [Detection(37 + 54j, 64, 96, 1)]

    detector = SimpleNamespace(main_faces=main_faces)
    monkeypatch.setattr("faceindex.faces.align.detector_for", lambda alignment: detector)
    assert (read_face(jpeg(image), Alignment(detect=True)) == decode_grey(jpeg(image))[6:102, 5:69]).all()
    align(image, Alignment(detect=True), box=(0, 0, 50, 50))
    assert seen == [(400, 400)]


@pytest.mark.parametrize(("x", "y"), [(-20, -30), (60, 50), (-10, 40)])
def test_a_box_that_leaves_the_image_repeats_the_edge(x, y):
    image = photo(100, 120)
    padded = np.pad(image, 100, mode="edge")
    assert (align(image, PLAIN, box=(x, y, 64, 96)) == padded[100 + y :, 100 + x :][:96, :64]).all()


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (777, 555)])
def test_a_constant_image_stays_constant(size):
    assert (align(np.full(size, 93, np.uint8), PLAIN) == 93).all()


@pytest.mark.parametrize(("gap", "degrees"), [(20, 0), (45, 25), (130, -40), (260, 10)])
def test_eyes_land_on_the_template(gap, degrees):
    step = gap / 2 * np.exp(1j * np.radians(degrees))
    left = 400 + 350j - step
    right = 400 + 350j + step
    y, x = np.mgrid[:800, :800]
    spots = sum(np.exp(-((abs(x + 1j * y - eye) / (gap / 8)) ** 2)) for eye in (left, right))
    face = align((spots * 255).astype(np.uint8), PLAIN, eyes=(left.real, left.imag, right.real, right.imag))
    y, x = np.mgrid[:96, :64] + 0.5
    for half, across in ((x < 32, 0.28), (x > 32, 0.72)):
        centre = [np.average(axis, weights=face * half) for axis in (x, y)]
        assert centre == pytest.approx([across * 64, 0.42 * 96], abs=0.1)


@pytest.mark.parametrize(
    ("position", "reason"),
    [
        ({"eyes": (300, 200, 100, 200)}, "swapped"),
        ({"eyes": (100, 200, 100, 200)}, "coincident"),
        ({"eyes": (100, 200, 450, 200)}, "outside the 400x600"),
        ({"eyes": (-1, -1, 200, 200)}, "outside"),
        ({"eyes": (100, np.nan, 200, 200)}, "finite"),
        ({"box": (400, 0, 300, 400)}, "is outside the 400x600"),
        ({"box": (390, 590, 300, 400)}, "almost all outside"),
        ({"box": (10, 10, 0, 50)}, "sides of 4 pixels"),
        ({"box": (0.2, 0.2, 0.5, 0.6)}, "sides of 4 pixels"),
        ({"box": (0, 0, np.inf, 50)}, "not x,y,width,height"),
    ],
)
def test_bad_boxes_and_eyes_are_refused_by_name(position, reason):
    image = photo(400, 600)
    with pytest.raises(InputError, match=reason):
        align(image, PLAIN, **position)
    with pytest.raises(InputError, match=reason):
        read_face(jpeg(image), PLAIN, **position)


@pytest.mark.parametrize(
    ("size", "position", "reduction"),
    [
        ((250, 250), {}, 2),
        ((250, 250), {"box": (77, 53, 96, 144)}, 1),
        ((333, 501), {}, 4),
        ((1500, 1999), {}, 8),
        ((1001, 803), {"box": (701.5, -33, 390, 450)}, 4),
        ((1001, 803), {"eyes": (400, 300, 530, 340)}, 4),
    ],
)
def test_reduced_decoding_gives_the_face_of_the_array(size, position, reduction, monkeypatch):
    data = jpeg(photo(*size))
    expected = align(decode_grey(data), PLAIN, **position)
    widths = []
    imdecode = cv2.imdecode

    def recording_imdecode(*arguments):
        image = imdecode(*arguments)
        widths.append(image.shape[1])
        return image

    monkeypatch.setattr(cv2, "imdecode", recording_imdecode)
    assert mean_difference(read_face(data, PLAIN, **position), expected) < 0.6
    assert widths == [-(-size[0] // reduction)]


@pytest.mark.parametrize("size", [(400, 600), (403, 606), (64, 96)])
@pytest.mark.parametrize("position", [{}, {"box": (11, 20, 280, 390)}, {"eyes": (5, 40, 62, 50)}])
def test_boxes_and_eyes_are_in_the_upright_frame_in_every_orientation(size, position):
    if size == (64, 96) and "box" in position:
        position = {"box": (4, 9, 50, 70)}
    upright = photo(*size)
    turned = upright.T
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [turned, turned[::-1], turned[::-1, ::-1], turned[:, ::-1]]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        face = read_face(jpeg(pixels.copy(), exif=exif), PLAIN, **position)
        assert mean_difference(face, align(upright, PLAIN, **position)) < 1


@pytest.mark.parametrize("share", [0.5, 0.98])
def test_reduced_decoding_refuses_a_truncated_file(share):
    data = jpeg(photo(600, 800))
    with pytest.raises(InputError, match="truncated"):
        read_face(data[: int(len(data) * share)], PLAIN)


def test_an_index_of_boxes_refuses_a_whole_photo_even_after_another_took_one():
    photo = Photo(np.zeros((123, 77), np.uint8))
    assert len(faces_in(photo, Alignment())) == 1
    with pytest.raises(InputError, match="built from boxes or eyes"):
        faces_in(photo, Alignment(located=True))


@pytest.mark.parametrize("crop", [None, (10, 8, 50, 70)])
def test_files_that_are_read_in_step_give_the_faces_that_each_gives_alone(crop):
    alignment = Alignment(crop=crop)
    random = np.random.default_rng(0)

    def file(shape, suffix=".jpg"):
        return cv2.imencode(suffix, random.integers(256, size=shape, dtype=np.uint8))[1].tobytes()

    no_hint = (None, None)
    usable = [(file(shape), no_hint) for shape in [(96, 64), (125, 130, 3), (400, 301)]]
    usable.append((file((96, 64)), ((5, 5, 40, 60), None)))
    left_out = [
        (file((99, 99), ".png"), no_hint),
        (file((99, 99))[:900], no_hint),
        (file((99, 99)), ((500, 500, 40, 60), None)),
        (file((600, 600)), ((5, 5, 40, 60), None)),
    ]
    faces = read_in_step(dict(enumerate(left_out + usable, -len(left_out))), alignment)
    assert list(faces) == list(range(len(usable)))
    for face, (data, hint) in zip(faces.values(), usable, strict=True):
        (alone,) = read_faces(data, alignment, *hint)
        assert np.array_equal(face.pixels, alone.pixels) and face.aspect == alone.aspect
