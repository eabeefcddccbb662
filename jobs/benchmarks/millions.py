"""Ten million short vectors on 2 workers of 3 GB: the client's memory, and what a small write costs."""

import shutil
from functools import partial

import numpy as np
import zarr

from jobs.benchmarks.common import command, made, scratch

CLUSTER = ("--workers", 2, "--memory-limit", "3GB", "--json")
WIDTH, SHOTS, STEP = 16, 4, 65_536
TARGETS = {2_000_000: 1.5, 10_000_000: 3}  # The most that a small write may take, over its time at 100,000.


def vector_group(path, count, seed=0, shuffled=False):
    random, group = np.random.default_rng(seed), zarr.create_group(path, attributes={"synthetic": True})
    subjects = (random.permutation(count) if shuffled else np.arange(count)) // SHOTS
    centres = random.standard_normal((subjects.max() + 1, WIDTH), np.float32)
    group.create_array("subjects", data=subjects, chunks=(STEP,))
    vectors = centres[subjects] + 0.3 * random.standard_normal((count, WIDTH), np.float32)
    group.create_array("vectors", data=vectors, chunks=(STEP, WIDTH), compressors=None)
    return path


def measure(folder, count, shuffled=False):
    """The build, and the median seconds of adding one row and of removing one."""
    index, name = folder / "index", f"vectors-{count}{'-shuffled' * shuffled}"
    with made(name, partial(vector_group, count=count, shuffled=shuffled)) as source:
        build = command("build", source, index, *CLUSTER)
    assert build.json()["images"] == count
    adds, removes = [], []
    for turn in range(1, 6):
        one = vector_group(folder / f"one-{name}-{turn}", 1, turn)
        adds.append(command("add", one, index, "--id-prefix", f"{turn}/").seconds)
        removes.append(command("remove", index, "--id", count // 6 * turn, "--keep-model").seconds)
    add, remove = np.median(adds), np.median(removes)
    print(
        f"  {count:,}{', subjects in no order' * shuffled}: build {build.seconds:.0f} s, the client "
        f"{build.client_bytes / 1e9:.2f} GB, a worker {build.child_bytes / 1e9:.2f} GB; add {add:.2f} s; "
        f"remove {remove:.2f} s",
        flush=True,
    )
    shutil.rmtree(index)
    return build, add, remove


def run():
    with scratch() as folder:
        small, *base = measure(folder, 100_000)
        for count, shuffled in ((2_000_000, False), (10_000_000, False), (10_000_000, True)):
            build, *writes = measure(folder, count, shuffled)
            each = (build.client_bytes - small.client_bytes) / (count - 100_000)
            add, remove = np.divide(writes, base)
            print(
                f"    the client: {each:.0f} bytes a row (80); add {add:.2f}x, remove {remove:.2f}x ({TARGETS[count]}x)"
            )
