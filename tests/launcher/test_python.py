"""Findings name the lines of Python programs, and of kernels that are compiled as they run."""

import json
import shutil
import sys
from pathlib import Path

import pytest

CLIENT = Path(__file__).parent / "programs/driver_client.py"
KERNEL = """__device__ __forceinline__ void put(int* at) {
  *at = 7;
}
extern "C" __global__ void other(int* p) { put(p); }
extern "C" __global__ void fill(int* p) {
  put(p + threadIdx.x);
}
"""


@pytest.fixture
def overrun(cudaemu, tmp_path):
    """Gives the text and the sites of the one finding."""
    (tmp_path / "k.cu").write_text(KERNEL)
    script = shutil.copy(CLIENT, tmp_path / "клиент.py")

    def run(file):
        done = cudaemu("run", "--report", "report.json", sys.executable, script, file)
        [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]
        return done.stderr, {site["role"]: site["stack"] for site in finding["sites"]}

    return run


def places(stack):
    return [(frame["function"], Path(frame["file"]).name, frame["line"]) for frame in stack if frame.get("file")]


def test_host_calls_have_python_lines_and_a_text_from_memory_is_quoted(overrun):
    text, sites = overrun("k.cu")
    for role in ("allocation", "launch"):
        [line] = [n for n, line in enumerate(CLIENT.read_text().splitlines(), 1) if line.endswith(f"# {role}")]
        assert places(sites[role])[0] == ("überlauf", "клиент.py", line)
    assert "in_memory.cu:2    *at = 7;" in text


@pytest.mark.parametrize("flags", [[], ["-rdc=true", "-dlink"]], ids=["whole", "linked"])
def test_a_cubin_that_a_run_compiles_has_its_lines(cudaemu, overrun, flags):
    assert cudaemu("run", "nvcc", "-arch=sm_90", "-cubin", *flags, "k.cu", "-o", "k.cubin").returncode == 0
    assert places(overrun("k.cubin")[1]["write"]) == [("put", "k.cu", 2), ("fill", "k.cu", 6)]
