"""Thrust, CUB, CuPy, Numba and tinygrad run unchanged, with every check on. Run these with `./dev clients`."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
LAUNCHER = os.environ.get("CUDAEMU", Path(__file__).resolve().parents[2] / "build/bin/cudaemu")
LIBRARIES = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/lib"


@pytest.fixture
def run(tmp_path):
    """Gives a program's exit status and report. No kernel comes from the caches of an earlier run."""

    def run(*command, **variables):
        caches = {"CUPY_CACHE_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
        options = ["--report", tmp_path / "report.json", "--fail-on", "warning", "--require-launch"]
        done = subprocess.run(
            [LAUNCHER, "run", *options, *command], env=os.environ | caches | variables, timeout=900, check=False
        )
        return done.returncode, json.loads((tmp_path / "report.json").read_text())

    return run


def lines_of(finding, file):
    return {frame["line"] for site in finding["sites"] for frame in site["stack"] if frame.get("file", "?").endswith(file)}


def test_thrust_and_cub(run, tmp_path):
    subprocess.run([LAUNCHER, "nvcc", "-arch=sm_90", PROGRAMS / "thrust_and_cub.cu", "-o", tmp_path / "app"], check=True)
    assert run(tmp_path / "app")[0] == 0


@pytest.mark.parametrize(
    "part", ["elementwise", "reductions", "raw_kernel", "products", "sorting", "random", "streams_and_pools"]
)
def test_cupy(run, part):
    assert run(sys.executable, PROGRAMS / "cupy_tour.py", part)[0] == 0


def test_a_bug_in_a_raw_kernel_is_reported_at_its_line(run):
    status, report = run(sys.executable, PROGRAMS / "cupy_tour.py", "overrun")
    [finding] = report["findings"]
    assert (status, finding["kind"], lines_of(finding, ".cu")) == (66, "out-of-bounds", {2})


def test_a_closed_library_is_named(run):
    _, report = run(sys.executable, PROGRAMS / "cupy_tour.py", "fft")
    assert report["verdict"] == "incomplete" and "libcufft" in report["incomplete"][0]


def test_numba(run):
    assert run(sys.executable, PROGRAMS / "numba_tour.py", "correct")[0] == 0


def test_bugs_in_numba_kernels_are_reported_at_their_python_lines(run):
    source = PROGRAMS / "numba_tour.py"
    status, report = run(sys.executable, source, "faulty")
    assert (status, [finding["kind"] for finding in report["findings"]]) == (66, ["out-of-bounds", "shared-race"])
    for finding in report["findings"]:
        [marked] = [n for n, line in enumerate(source.read_text().splitlines(), 1) if line.endswith("# " + finding["kind"])]
        assert marked in lines_of(finding, source.name)


@pytest.mark.parametrize("device", ["CUDA", "CUDA:PTX"])
def test_tinygrad(run, device):
    nvrtc = str(LIBRARIES / "libnvrtc.so.13")
    assert run(sys.executable, PROGRAMS / "tinygrad_training.py", DEV=device, NVRTC_PATH=nvrtc)[0] == 0


def test_the_doctor_names_a_closed_library():
    [module] = Path(sysconfig.get_path("purelib")).glob("cupy/cuda/cufft.*.so")
    done = subprocess.run([LAUNCHER, "doctor", module], capture_output=True, text=True, check=False)
    assert done.returncode == 69 and "needs libcufft" in done.stdout
