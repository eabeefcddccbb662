"""Timing, and the synthetic inputs that the benchmarks share."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import psutil
import pyarrow.parquet as pq
import zarr

import faceindex
from faceindex.imaging.synthetic import draw_faces

SHOTS = 4
LFW_CROP = (77, 53, 96, 144)


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="faceindex-benchmark-") as folder:
        yield Path(folder)


def timed(job, repeats=3):
    """The best time of several, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"


def versus(work, ours, peer, theirs, target, note=""):
    ratio = theirs / ours
    verdict = "met" if ratio >= target else "MISSED"
    print(
        f"  {work}: {duration(ours)}; {peer} {duration(theirs)}; {ratio:.1f}x ({target}x {verdict}) {note}",
        flush=True,
    )


class Finished(NamedTuple):
    seconds: float
    total_bytes: int  # The most that the process and its children held together.
    child_bytes: int  # The most that any one child held.
    output: str

    def json(self):
        return json.loads(self.output)


def process(*arguments):
    """Run Python with these arguments, and watch its memory."""
    with tempfile.TemporaryFile("w+") as output:
        start, total, child = time.perf_counter(), 0, 0
        running = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output)
        with ThreadPoolExecutor(1) as pool:
            finish = pool.submit(lambda: (running.wait(), time.perf_counter()))
            while not finish.done():
                with contextlib.suppress(psutil.Error):
                    sizes = [
                        member.memory_info().rss for member in (running, *running.children(recursive=True))
                    ]
                    total, child = max(total, sum(sizes)), max([child, *sizes[1:]])
                time.sleep(0.1)
        status, end = finish.result()
        if status:
            raise subprocess.CalledProcessError(status, arguments)
        output.seek(0)
        return Finished(end - start, total, child, output.read())


def command(*arguments):
    return process("-m", "faceindex", *arguments)


def faces(rows, size=(64, 96)):
    """Synthetic faces by row number, four to a subject."""
    return draw_faces(np.asarray(rows) // SHOTS, np.asarray(rows) % SHOTS, size)


def _group(path, count):
    group = zarr.create_group(path, attributes={"synthetic": True})
    group.create_array("subjects", data=np.arange(count) // SHOTS)
    return group


def face_group(path, count):
    images = _group(path, count).create_array(
        "images", shape=(count, 96, 64), chunks=(1024, 96, 64), dtype="u1", compressors=None
    )

    def fill(start):
        images[start : start + 1024] = faces(range(start, min(start + 1024, count)))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, range(0, count, 1024)))
    return path


def jpeg_folder(path, rows, size=(250, 250)):
    def write(row):
        (path / f"{row // SHOTS:06}").mkdir(parents=True, exist_ok=True)
        colour = cv2.cvtColor(faces([row], size)[0], cv2.COLOR_GRAY2BGR)
        cv2.imwrite(
            str(path / f"{row // SHOTS:06}" / f"{row % SHOTS}.jpg"), colour, [cv2.IMWRITE_JPEG_QUALITY, 75]
        )

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, rows))
    (path / ".synthetic").touch()
    return path


def random_index(folder, count, length):
    """An index of codes whose subjects overlap enough to put many mates beyond rank 100, and those codes."""
    random = np.random.default_rng(length)
    vectors = np.repeat(random.standard_normal((count // SHOTS, length), np.float32), SHOTS, axis=0)
    vectors += (length / 48) ** 0.3 * random.standard_normal(vectors.shape, np.float32)
    _group(folder / "vectors", count).create_array(
        "vectors", data=vectors, chunks=(4096, length), compressors=None
    )
    faceindex.build(
        folder / "vectors", folder / "index", preset="paper", method="eigenfaces", code_length=length
    )
    column = pq.read_table(folder / "index" / "codes")["code"].combine_chunks()
    return folder / "index", column.flatten().to_numpy().reshape(count, length)


def faiss_flat(codes):
    """FAISS's exact index at its best: BLAS for batches, on every core."""
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 20
    flat = faiss.IndexFlatL2(codes.shape[1])
    flat.add(codes.astype(np.float32))
    return flat
