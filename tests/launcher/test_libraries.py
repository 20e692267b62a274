"""cuBLAS's calls are checked like kernels, and libraries reach us however a program links or opens them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "programs/libraries.cu"


@pytest.fixture(scope="module")
def programs(launcher, tmp_path_factory):
    """Each is linked with NVIDIA's own cuBLAS, before or after cudaemu."""
    folder = tmp_path_factory.mktemp("libraries")
    subprocess.run([launcher, "nvcc", "-c", SOURCE, "-o", folder / "main.o"], check=True)
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1] / "lib64"
    for name, order in {"before": ["-lcublas", "-lcudaemu"], "after": ["-lcudaemu", "-lcublas"]}.items():
        link = ["-o", folder / name, *order, "-Xlinker", f"-rpath={toolkit},-z,now"]
        subprocess.run([launcher, "nvcc", folder / "main.o", *link], check=True)
    return folder


@pytest.mark.parametrize("name", ["before", "after"])
def test_either_order_reaches_us_without_the_launcher(programs, name):
    environment = {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"}
    result = subprocess.run([programs / name, "clean"], capture_output=True, text=True, env=environment, timeout=60, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "64\n", "")


@pytest.mark.parametrize(
    ("scenario", "kind", "words"),
    [
        ("leading", "api-misuse", "7 as ldb"),
        ("small", "api-misuse", "write outside its argument C"),
        ("host", "api-misuse", "host memory as its argument x"),
        ("list", "api-misuse", "write outside its argument C[1]"),
        ("unwritten", "uninitialized-read", "argument C"),
        ("race", "stream-race", "cublasSgemm"),
        ("stuck", "deadlock", "cuStreamWaitValue32"),
        ("callback", "api-misuse", "from a stream's host function"),
        ("callers", "stream-race", "cudaMemsetAsync"),
        ("stale", "api-misuse", "write freed memory"),
        ("gone", "api-misuse", "write freed memory"),
        ("node", "use-after-free", "poke"),
    ],
)
def test_a_finding_names_the_argument_and_the_line(cudaemu, programs, tmp_path, scenario, kind, words):
    assert cudaemu("run", "--report", "r.json", programs / "before", scenario).returncode == 66
    [finding] = [each for each in json.loads((tmp_path / "r.json").read_text())["findings"] if each["kind"] == kind]
    assert words in finding["message"]
    marked = {n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(f"// {scenario}")}
    assert marked and marked <= {frame.get("line") for site in finding["sites"] for frame in site["stack"]}


def test_a_routine_counts_as_a_launch(cudaemu, programs):
    assert "3 launches" in cudaemu("run", programs / "before", "plain").stderr  # A kernel, a product and a sum.


def test_an_exit_handler_can_use_tensor_cores(cudaemu, programs):
    result = cudaemu("run", programs / "before", "exit", env=os.environ | {"MALLOC_PERTURB_": "85"})
    assert (result.returncode, result.stdout) == (0, "64\n8\n8\n")


def test_a_library_of_several_files_can_be_opened_and_closed(cudaemu, tmp_path):
    (tmp_path / "a.cu").write_text("__device__ int bias = 5; __device__ int twice(int x) { return 2 * x; }")
    (tmp_path / "b.cu").write_text("""
        extern __device__ int bias; __device__ int twice(int); __managed__ int result;
        __global__ void k() { result = twice(10) + bias; }
        extern "C" int go() { k<<<1, 1>>>(); cudaDeviceSynchronize(); return result; }""")
    assert cudaemu("nvcc", "-rdc=true", "-shared", "-Xcompiler=-fPIC", "a.cu", "b.cu", "-o", "both.so").returncode == 0
    script = "import ctypes, _ctypes\nfor _ in 1, 2: f = ctypes.CDLL('./both.so'); print(f.go()); _ctypes.dlclose(f._handle)"
    result = cudaemu("run", sys.executable, "-c", script)
    assert (result.returncode, result.stdout) == (0, "25\n25\n")


def test_a_library_may_start_cuda_and_exit_while_it_loads(cudaemu, tmp_path):
    """Our own threads begin while the loader's lock is held, and must not wait for it with a lock of ours."""
    (tmp_path / "early.c").write_text("""
        int cudaFree(void*), usleep(unsigned);
        void exit(int);
        __attribute__((constructor)) static void start(void) { cudaFree(0); usleep(300000); exit(0); }""")
    subprocess.run(["cc", "-shared", "-fPIC", "early.c", "-o", "early.so"], cwd=tmp_path, check=True)
    result = cudaemu("run", sys.executable, "-c", "import ctypes; ctypes.CDLL('./early.so'); exit(1)", timeout=30)
    assert result.returncode == 0, result.stderr
