"""A launch that the host waits for leaves no footprint, unless other work is not ordered with it."""

import json
import subprocess
from pathlib import Path

import pytest

ARRAYS = ["from", "to", "counts"]


@pytest.fixture(scope="module")
def program(launcher, tmp_path_factory):
    path = tmp_path_factory.mktemp("awaited") / "awaited"
    source = Path(__file__).resolve().parent / "programs/awaited.cu"
    subprocess.run([launcher, "nvcc", "-std=c++17", "-arch=compute_90", source, "-o", path], check=True)
    return path


@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize("other", ["before", "after", "joined-later", "dependent", "thread", "host-function"])
def test_unordered_work_is_a_race(cudaemu, program, tmp_path, other, array):
    done = cudaemu("run", "--report", tmp_path / "report.json", program, other, array)
    report = json.loads((tmp_path / "report.json").read_text())
    assert {finding["kind"] for finding in report["findings"]} == {"stream-race"}, done.stderr
    assert "incomplete" not in done.stderr


@pytest.mark.parametrize("array", ARRAYS)
def test_ordered_work_is_clean(cudaemu, program, array):
    done = cudaemu("run", program, "ordered", array)
    assert done.returncode == 0, done.stderr
