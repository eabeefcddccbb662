"""Whole commands on 1, 2, 4... workers, up to this machine's cores. Each count must give the same codes."""

import shutil
from functools import partial

import numpy as np
from dask.system import CPU_COUNT

from jobs.benchmarks.common import DATA, command, made, scratch
from jobs.benchmarks.large.grouping import unlabelled
from jobs.benchmarks.libraries import Lfw, jpeg_folder, stored_codes
from jobs.benchmarks.networks import NETWORKS


def worker_counts(cores=CPU_COUNT):
    """The powers of two below `cores`, and `cores` itself."""
    powers = [2**exponent for exponent in range(cores.bit_length())]
    return sorted({*powers, cores})


def sweep(work, job):
    """Time `job(workers)` once for each count, and print the speed-up over one worker."""
    counts = worker_counts()
    job(counts[-1])  # Untimed, or the first count alone would compile the kernels and read a cold disk.
    print(f"  {work}:", flush=True)
    seconds = {}
    for workers in counts:
        done = job(workers)
        seconds[workers] = done.seconds
        speed_up = seconds[1] / done.seconds
        memory = done.total_bytes / 1e9
        print(f"    --workers {workers}: {done.seconds:.1f} s; {speed_up:.2f}x; {memory:.2f} GB", flush=True)


def sweep_builds(work, source, index, *options):
    """Build anew for each count, and check that the codes never differ. The last index stays."""
    first_codes = None

    def build(workers):
        nonlocal first_codes
        if index.exists():
            shutil.rmtree(index)
        done = command("build", source, index, *options, "--workers", workers, "--json")
        codes = stored_codes(index)
        if first_codes is None:
            first_codes = codes
        assert np.array_equal(codes, first_codes), f"--workers {workers} gives other codes"
        return done

    sweep(work, build)
    print("    the codes are the same for every count", flush=True)


def on_workers(*arguments):
    """A job for `sweep` that runs this command."""
    return lambda workers: command(*arguments, "--workers", workers, "--json")


def default_preset(folder, count):
    index = folder / "default"
    with made(f"workers-synthetic-{count}", partial(jpeg_folder, rows=range(count))) as source:
        sweep_builds(f"build, {count:,} synthetic JPEGs", source, index)
    sweep(f"evaluate, {count:,} faces, cross-fitted", on_workers("evaluate", index))


def grouping(folder, count):
    with unlabelled(count) as index:
        job = on_workers("group", index, "--afresh", "--output", folder / "groups.parquet")
        sweep(f"group, {count:,} vectors", job)


def deep_preset(folder, count):
    if not DATA or not all(path.is_file() for path in NETWORKS.values()):
        print("  build --preset deep: skipped, for it needs FACEINDEX_TEST_DATA and the networks")
        return
    options = ("--preset", "deep", "--network", NETWORKS["network"], "--detector", NETWORKS["detector"])
    with made(f"workers-lfw-{count}", partial(jpeg_folder, rows=range(count), library=Lfw())) as source:
        sweep_builds(f"build --preset deep, {count:,} LFW photos", source, folder / "deep", *options)


def run(jpegs=40_000, vectors=200_000, photos=8_000):
    with scratch() as folder:
        default_preset(folder, jpegs)
        grouping(folder, vectors)
        deep_preset(folder, photos)
