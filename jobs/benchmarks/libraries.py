"""Libraries of any size for the speed benchmarks: synthetic faces, and LFW's photos over and over."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pyarrow.parquet as pq
import zarr

import faceindex
from faceindex.imaging.synthetic import draw_faces
from jobs.benchmarks.common import DATA, LFW_CROP, made, scratch

SHOTS = 4


class Synthetic:
    """Drawn faces, four to a subject."""

    name = "synthetic"
    crop = None

    def subjects(self, rows):
        return np.asarray(rows) // SHOTS

    def faces(self, rows, size=(64, 96)):
        return draw_faces(self.subjects(rows), np.asarray(rows) % SHOTS, size)

    def photo(self, row, size):
        return cv2.cvtColor(self.faces([row], size)[0], cv2.COLOR_GRAY2BGR)


class Lfw:
    """Each time round, a photo is turned, zoomed and moved a little, and its subject gets a new number."""

    name = "LFW"
    crop = LFW_CROP

    def __init__(self):
        self._paths = sorted((DATA / "lfw").glob("*/*.jpg"))
        self._labels = np.unique([path.parent.name for path in self._paths], return_inverse=True)[1]

    def subjects(self, rows):
        rounds, places = np.divmod(rows, len(self._paths))
        return rounds * (self._labels.max() + 1) + self._labels[places]

    def faces(self, rows, size=(64, 96)):
        x, y, width, height = self.crop
        photos = (self.photo(row, (250, 250), cv2.IMREAD_GRAYSCALE) for row in rows)
        crops = (photo[y : y + height, x : x + width] for photo in photos)
        return np.array([cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops])

    def photo(self, row, size, mode=cv2.IMREAD_COLOR):
        turn, zoom, *shift = np.random.default_rng(row).uniform(-1, 1, 4)
        matrix = cv2.getRotationMatrix2D((125, 125), 4 * turn, 1 + 0.04 * zoom)
        matrix[:, 2] += 3 * np.array(shift)
        original = cv2.imread(str(self._paths[row % len(self._paths)]), mode)
        return cv2.warpAffine(original, matrix, size, flags=cv2.INTER_CUBIC)


SYNTHETIC = Synthetic()


def libraries():
    return [SYNTHETIC, Lfw()] if DATA else [SYNTHETIC]


def _group(path, subjects):
    group = zarr.create_group(path, attributes={"synthetic": True})
    group.create_array("subjects", data=subjects)
    return group


def face_group(path, count, library=SYNTHETIC):
    images = _group(path, library.subjects(np.arange(count))).create_array(
        "images", shape=(count, 96, 64), chunks=(1024, 96, 64), dtype="u1", compressors=None
    )

    def fill(start):
        images[start : start + 1024] = library.faces(range(start, min(start + 1024, count)))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, range(0, count, 1024)))
    return path


def jpeg_folder(path, rows, size=(250, 250), library=SYNTHETIC):
    def write(row):
        (folder := path / f"{library.subjects(row):06}").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{row}.jpg"), library.photo(row, size), [cv2.IMWRITE_JPEG_QUALITY, 75])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, rows))
    (path / ".synthetic").touch()
    return path


def stored_codes(url):
    column = pq.read_table(url / "codes")["code"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(column), -1)


def random_index(count, length):
    """An index of codes whose subjects overlap enough to put many mates beyond rank 100."""

    def make(url):
        random = np.random.default_rng(length)
        vectors = np.repeat(random.standard_normal((count // SHOTS, length), np.float32), SHOTS, axis=0)
        vectors += (length / 48) ** 0.3 * random.standard_normal(vectors.shape, np.float32)
        with scratch() as source:
            _group(source, np.arange(count) // SHOTS).create_array(
                "vectors", data=vectors, chunks=(4096, length), compressors=None
            )
            faceindex.build(source, url, preset="paper", method="eigenfaces", code_length=length)

    return made(f"random-{count}-{length}", make)


def indexes(count):
    """Named indexes of 48 and 128 dimensions: of random codes, and of LFW by each preset."""
    presets = {48: "paper", 128: "accurate"}

    def make(folder):
        with scratch() as source:
            face_group(source, count, Lfw())
            for length, preset in presets.items():
                faceindex.build(source, folder / preset, preset=preset, code_length=length)

    for length in presets:
        with random_index(count, length) as url:
            yield f"random, {length} dimensions", url
    if DATA:
        with made(f"lfw-{count}", make) as folder:
            yield from ((f"LFW, {length} dimensions", folder / preset) for length, preset in presets.items())


def bcubed(people, groups):
    """Precision, recall and F, each averaged over the faces."""
    people, groups = (np.unique(each, return_inverse=True)[1] for each in (people, groups))
    _, cells, both = np.unique(
        people.astype(np.int64) * len(groups) + groups, return_inverse=True, return_counts=True
    )
    precision, recall = (np.mean(both[cells] / np.bincount(each)[each]) for each in (groups, people))
    return precision, recall, 2 * precision * recall / (precision + recall)
