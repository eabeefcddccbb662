"""Time the product beside its peers, and measure its accuracy: python -m jobs.benchmarks [NAME...]"""

import argparse
import importlib
import os
import subprocess
import sys
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__

SPEED = ("search", "single", "all_probe", "pca", "end_to_end", "paper_size", "start_up", "descriptor")
REAL_DATA = ("accuracy", "strangers", "honesty", "scenes", "naming")
LONG = ("operations", "scale")


def main():
    parser = argparse.ArgumentParser(prog="python -m jobs.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SPEED + REAL_DATA + LONG))
    parser.add_argument(
        "--portable", action="store_true", help="use the kernels for CPUs without AVX-512 VNNI"
    )
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.portable:
        os.environ["FACEINDEX_KERNEL"] = "portable"
    # FAISS's OpenBLAS does not know recent CPUs, and would fall back to kernels several times slower.
    if __cpu_features__.get("AVX512_SKX"):
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    names = options.names or SPEED + REAL_DATA
    if not options.child:  # A process each, so that none inherits another's memory or threads.
        return max(
            subprocess.call([sys.executable, "-m", "jobs.benchmarks", "--child", name]) for name in names
        )
    (name,) = names
    if name not in SPEED + REAL_DATA + LONG:
        parser.error(f"there is no benchmark {name}")
    module = importlib.import_module(f"jobs.benchmarks.{name}")
    print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
    if name not in REAL_DATA:
        module.run()
    elif data := os.environ.get("FACEINDEX_TEST_DATA"):
        module.run(Path(data).resolve())
    else:
        print("  skipped: FACEINDEX_TEST_DATA names no folder")
    return 0


if __name__ == "__main__":
    sys.exit(main())
