"""Which kernel runs, and where its machine code is kept."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import faceindex
from faceindex.kernels import choice
from faceindex.kernels.tiles import TILES

SEARCH = """
import numpy as np
from faceindex.kernels.choice import chosen_tile
from faceindex.search.gallery import Gallery
codes = np.arange(-60, 60, dtype=np.int8).reshape(-1, 4)
print(chosen_tile().name, Gallery(codes).nearest(codes[:1], 2).squared[0, 1])
"""
# It compiles just one small function, which a search needs too.
LAY_OUT = """
import numpy as np
from faceindex.kernels.choice import available
from faceindex.kernels.sweep import Sweeper
from faceindex.kernels.tiles import PORTABLE
print(*available(), len(Sweeper(PORTABLE, np.ones((3, 4), np.int8))))
"""


def run_python(script, cwd=None, **variables):
    """Run a script in a new process with these environment variables, and return the words it prints."""
    environment = os.environ | {"FACEINDEX_KERNEL": ""}
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.split()


def test_the_fastest_kernel_runs_unless_one_is_named(kernel, monkeypatch):
    assert kernel.name == os.environ["FACEINDEX_KERNEL"]
    monkeypatch.delenv("FACEINDEX_KERNEL")
    assert choice.chosen_tile().name == choice.available()[0]


@pytest.mark.parametrize("name", ["avx3", *sorted(set(TILES) - set(choice.available()))])
def test_a_kernel_that_cannot_run_here_is_refused(name, monkeypatch):
    monkeypatch.setenv("FACEINDEX_KERNEL", name)
    with pytest.raises(faceindex.InputError, match=f"FACEINDEX_KERNEL={name}: .* choose from .*portable"):
        choice.chosen_tile()


def test_a_kernel_that_gives_wrong_sums_is_passed_over(monkeypatch, caplog):
    first, *others = choice.available()
    if not others:
        pytest.skip("this CPU has only the portable kernel")
    correct_multiplier = choice.Multiplier

    def wrong_on_the_first(tile, matrix):
        return correct_multiplier(tile, matrix ^ 1 if tile.name == first else matrix)

    monkeypatch.setattr(choice, "Multiplier", wrong_on_the_first)
    assert choice._choose.__wrapped__("").name == others[0]
    assert f"the {first} kernel gives wrong sums" in caplog.text
    with pytest.raises(faceindex.InputError, match="failed its check"):
        choice._choose.__wrapped__(first)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
def test_unlike_cpus_share_no_file_of_the_cache(tmp_path):
    """Numba's own numbering gives both the same file name, which is how racing machines mix up their code."""

    def run_as(cpu, script):
        unlike = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
        return run_python(script, NUMBA_CACHE_DIR=tmp_path / cpu, NUMBA_OPT=0, **unlike)

    def cached_files(cpu):
        return {path.name for path in (tmp_path / cpu).rglob("*_norms_and_sums*.nb?")}

    assert run_as("x86-64", SEARCH) == ["portable", "64"]
    assert run_as("nehalem", LAY_OUT) == ["portable", "3"]
    assert cached_files("x86-64") and cached_files("nehalem")
    assert cached_files("x86-64").isdisjoint(cached_files("nehalem"))


@pytest.mark.slow
def test_an_install_with_nowhere_to_write_runs(tmp_path):
    package = Path(faceindex.__file__).parent
    shutil.copytree(package, tmp_path / "faceindex", ignore=shutil.ignore_patterns("__pycache__"))
    blocked = tmp_path / "faceindex" / "kernels" / "__pycache__"
    blocked.touch()  # No folder can be made here or below, even by root.
    nowhere = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": ""}
    printed = run_python(SEARCH, tmp_path, NUMBA_OPT=0, **nowhere)  # Optimising would only take time.
    assert printed == [choice.available()[0], "64"]
    assert not list(tmp_path.rglob("*.nbi"))
