"""Device code that is refused: it never runs, and the user is told why."""

import subprocess
import sys

import pytest

# The host chooses a kernel by the device, and that kernel is empty in the PTX.
LATER = """
#include <cstdio>
__global__ void forHopper(int* answer) {
#if __CUDA_ARCH__ == 900
  *answer = 42;
#endif
}
int main() {
  int* answer;
  cudaMallocManaged(&answer, sizeof *answer);
  forHopper<<<1, 1>>>(answer);
  std::puts(cudaGetErrorName(cudaGetLastError()));
}
"""

LOADER = """
import sys
from ctypes import CDLL, byref, c_size_t, c_void_p
cuda, handle, (call, path) = CDLL("libcuda.so.1"), c_void_p(), sys.argv[1:]
image = open(path, "rb").read()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(handle), 0), cuda.cuCtxSetCurrent(handle)
cuda.cuLinkCreate_v2(0, None, None, byref(handle))
arguments = {
    "cuModuleLoad": (byref(handle), path.encode()),
    "cuModuleLoadData": (byref(handle), image),
    "cuLibraryLoadData": (byref(handle), image, None, None, 0, None, None, 0),
    "cuLinkAddData_v2": (handle, 1, image, c_size_t(len(image)), b"", 0, None, None),
}
error = getattr(cuda, call)(*arguments[call])
print(error or (call == "cuLibraryLoadData" and cuda.cuLibraryGetKernel(byref(c_void_p()), handle, b"k")) or 0)
"""
CALLS = ["cuModuleLoad", "cuModuleLoadData", "cuLibraryLoadData", "cuLinkAddData_v2"]
INVALID_PTX, NO_BINARY = 218, 209


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """A program, a fatbin and a cubin. The first two hold machine code for sm_90, and PTX for sm_120 only."""
    folder = tmp_path_factory.mktemp("later")
    (folder / "later.cu").write_text(LATER)
    targets = ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_120,code=compute_120"]
    for arguments in (targets, [*targets, "-fatbin"], ["-arch=sm_100a", "-cubin"]):
        subprocess.run(["nvcc", "later.cu", "-lineinfo", "-cudart", "shared", *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture
def load(cudaemu, tmp_path):
    def run(call, image, *options):
        if isinstance(image, str):
            (tmp_path / "k.ptx").write_text(image)
            image = tmp_path / "k.ptx"
        done = cudaemu("run", *options, sys.executable, "-c", LOADER, call, image)
        return int(done.stdout), done.returncode, done.stderr

    return run


def ptx(target="sm_90", body="ret;"):
    return f"// It needs .version 8.8\n.version 8.8\n.target {target}\n.address_size 64\n.entry k() {{ {body} }}"


def test_a_program_with_later_ptx_is_not_run(cudaemu, later):
    why = "its PTX is for sm_120, which an sm_90 device cannot load; build it with -arch=sm_90"
    done = cudaemu("run", "--device", "h100", later / "a.out")
    assert (done.returncode, done.stdout) == (69, "cudaErrorNoKernelImageForDevice\n")
    assert f"cannot load forHopper(int*): {why}" in done.stderr
    assert cudaemu("doctor", later / "a.out").returncode == 0
    doctor = cudaemu("doctor", "--device", "h100", later / "a.out")
    assert (doctor.returncode, why in doctor.stdout) == (69, True)
    assert "an sm_80 device" in cudaemu("doctor", "--device", "a100", later / "a.out").stdout


@pytest.mark.parametrize("call", CALLS)
def test_no_call_loads_later_ptx(load, later, call):
    for image, why in [
        (ptx("sm_100f"), "PTX is for sm_100f"),
        (later / "later.fatbin", "PTX is for sm_120"),
        (later / "later.cubin", "machine code is for sm_100"),
    ]:
        error, status, said = load(call, image)
        assert (error in (INVALID_PTX, NO_BINARY), status) == (True, 69)
        assert f"cannot load a module: its {why}," in said


@pytest.mark.parametrize(
    ("target", "device", "loads"),
    [("sm_90a", "h100", True), ("sm_80", "rtx4090", True), ("compute_100", "h100", False), ("sm_90", "a100", False)],
)
def test_the_reported_device_decides(load, target, device, loads):
    assert load("cuModuleLoadData", ptx(target), "--device", device)[:2] == ((0, 0) if loads else (INVALID_PTX, 69))


@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        ("frob;", 0, "note: cannot load a module: its PTX is broken at 5:14: unknown instruction 'frob'"),
        ("{" * 300 + "}" * 300, 69, "nested more than 200 deep"),
        (".novelty;", 69, "its PTX cannot be read at 5:14"),
    ],
    ids=["broken", "past a limit", "unknown grammar"],
)
def test_refused_ptx_is_explained(load, monkeypatch, body, status, why):
    monkeypatch.setenv("CUDAEMU_PTXAS", "")
    error, actual, said = load("cuModuleLoadData", ptx(body=body))
    assert (error, actual, why in said) == (INVALID_PTX, status, True), said
