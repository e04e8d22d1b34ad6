"""The cache of compiled kernels, in a copy of the package that gains a small folder of them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lpquant

FILES = {
    "constants.py": "SCALE = 2.0",
    "inner.py": """
from lpquant.runtime.compiler import REAL, kernel
from . import constants

@kernel(REAL)
def scaled(x):
    return constants.SCALE * x
""",
    "outer.py": """
from lpquant.later.inner import (
    scaled,
)
from lpquant.runtime.compiler import REAL, kernel

@kernel(REAL)
def answer(x):
    return scaled(x) + 1.0
""",
}
RUN = "from lpquant.later.outer import answer; print(answer(10.0), len(answer.stats.cache_hits))"


@pytest.fixture
def folder(tmp_path):
    source = Path(lpquant.__file__).with_name("runtime")
    shutil.copytree(source, tmp_path / "lpquant/runtime")
    (tmp_path / "lpquant/__init__.py").touch()
    (folder := tmp_path / "lpquant/later").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def run(folder):
    """The kernel's answer, and whether it came from the cache."""
    home = {name: str(folder / "outer.py") for name in ("HOME", "XDG_CACHE_HOME")}  # No folder.
    settings = os.environ | home | {"PYTHONPATH": "", "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-B", "-c", RUN]
    answer, hits = subprocess.check_output(command, cwd=folder.parents[1], env=settings).split()
    return float(answer), hits == b"1"


def test_a_changed_constant_or_a_damaged_file_means_a_new_compile(folder):
    assert [run(folder), run(folder)] == [(21.0, False), (21.0, True)]
    (folder / "__pycache__/removed.kernel-12.py311.nbi").touch()
    (folder / "constants.py").write_text("SCALE = 3.0")
    assert run(folder) == (31.0, False)

    first, second = (folder / "__pycache__").iterdir()  # Nothing stale is left.
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(second.read_bytes()[:-900] + bytes(900))
    assert [run(folder), run(folder)] == [(31.0, False), (31.0, True)]

    for path in (first, second):  # Now they can be neither read nor replaced.
        path.unlink()
        path.mkdir()
    assert run(folder) == (31.0, False)


def test_no_folder_can_be_written(folder):
    (folder / "__pycache__").touch()
    assert run(folder) == (21.0, False)
