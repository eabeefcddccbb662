"""`--solver svd` beside dask-ml's full PCA, to 50 axes, over the same Zarr faces on the same two workers."""

import os
from functools import partial

import dask
import dask.array as da
import numpy as np
import psutil
import zarr
from dask_ml.decomposition import PCA
from scipy.linalg import subspace_angles

from faceindex.execution import cluster
from faceindex.execution.rows import Rows, block_rows
from faceindex.fitting.pca import principal_components
from faceindex.settings.groups import Cluster
from jobs.benchmarks.common import made, peak_bytes, timed, versus
from jobs.benchmarks.libraries import libraries

AXES = 50
FACES = 49_152
SIZE = (32, 48)  # At the usual 64 × 96, each run of the peer takes many minutes.
PEER_CHUNKS = (2, 4, 8)
TWO_WORKERS = Cluster(workers=2, memory_limit="6GB")


def write_faces(library, path):
    faces = library.faces(range(FACES), SIZE).reshape(FACES, -1)
    zarr.create_array(path, data=faces, chunks=(1024, faces.shape[1]), compressors=None)


def read_faces(path, start, stop):
    return zarr.open_array(path, mode="r")[start:stop]


def ours(runner, path, rounds=1):
    """Fit on the faces, or on so many rounds of them."""
    count, width = zarr.open_array(path, mode="r").shape
    step = block_rows(width)
    starts = list(range(0, count, step)) * rounds
    blocks = [partial(read_faces, path, start, start + step) for start in starts]
    sizes = [min(step, count - start) for start in starts]
    return principal_components(runner, Rows(blocks, sizes, width, is_bytes=True), AXES, "svd")


def theirs(client, path, chunks):
    faces = da.from_zarr(str(path), chunks=(FACES // chunks, -1))
    with dask.config.set(scheduler=client):
        return PCA(AXES, svd_solver="full").fit(faces.astype(np.float64))


def largest_worker(client):
    return max(peak_bytes(psutil.Process(pid)) for pid in client.run(os.getpid).values())


def run():
    library = libraries()[-1]
    with (
        made(f"{library.name}-small-faces.zarr", partial(write_faces, library)) as path,
        cluster.start(TWO_WORKERS, 0, ()) as runner,
    ):
        seconds, pca = timed(lambda: ours(runner, path), 2)
        peak = largest_worker(runner.client)
        ours(runner, path, rounds=4)
        later_peak = largest_worker(runner.client)
        print(f"  a worker's peak: {peak / 1e6:.0f} MB; with 4 times the rows {later_peak / 1e6:.0f} MB")

        runs = {chunks: timed(partial(theirs, runner.client, path, chunks), 1) for chunks in PEER_CHUNKS}
        times = ", ".join(f"{chunks} chunks {run[0]:.1f} s" for chunks, run in runs.items())
        print(f"  dask-ml: {times}; a worker's peak {largest_worker(runner.client) / 1e6:.0f} MB")
    peer_seconds, peer = min(runs.values(), key=lambda run: run[0])
    np.testing.assert_allclose(pca.variances, peer.explained_variance_, rtol=1e-10)
    np.testing.assert_allclose(np.abs(peer.components_ @ pca.axes), np.eye(AXES), atol=1e-8)
    degrees = np.degrees(subspace_angles(pca.axes, peer.components_.T).max())
    work = f"{library.name}, {FACES:,} faces of {len(pca.mean):,} pixels"
    versus(work, seconds, "dask-ml", peer_seconds, 2, f"{degrees:.0e}° apart")
