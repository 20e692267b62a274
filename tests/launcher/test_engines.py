"""When the JIT is loaded, and what happens without it or beside another LLVM."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = """
#include <cstdio>
#include <cstdlib>
__global__ void iterate(unsigned* out, unsigned steps) {
  unsigned x = threadIdx.x;
  for (unsigned n = 0; n < steps; ++n) x = (x ^ x >> 7) * 5 + 1;
  out[threadIdx.x] = x;
}
int main(int, char** argv) {
  unsigned steps = std::atoi(argv[1]), *out, wanted = 31;
  cudaMallocManaged(&out, 128);
  iterate<<<1, 32>>>(out, steps);
  for (unsigned n = 0; n < steps; ++n) wanted = (wanted ^ wanted >> 7) * 5 + 1;
  return cudaDeviceSynchronize() != cudaSuccess || out[31] != wanted;
}
"""


@pytest.fixture(scope="module")
def iterate(tmp_path_factory):
    source = tmp_path_factory.mktemp("engines") / "iterate.cu"
    source.write_text(SOURCE)
    subprocess.run(["nvcc", "-O2", "-c", source, "-o", source.with_suffix(".o")], check=True)
    subprocess.run(["nvcc", source.with_suffix(".o"), "-o", source.with_suffix("")], check=True)
    return source.with_suffix("")


@pytest.fixture
def module(launcher):
    path = launcher.parents[1] / "lib/cudaemu/jit.so"
    if not path.exists():
        pytest.skip("this build has no JIT")
    return path


def compiled(cache):
    return len(list(cache.glob("cudaemu/llvmcache-*")))


def test_a_short_program_never_loads_llvm(cudaemu, iterate, module):
    traced = os.environ | {"LD_DEBUG": "files"}
    assert module.name not in cudaemu("run", iterate, "10", env=traced).stderr
    assert module.name in cudaemu("run", "--engine", "jit", iterate, "10", env=traced).stderr


@pytest.mark.usefixtures("module")
def test_auto_takes_over_a_running_loop(cudaemu, iterate, tmp_path):
    done = cudaemu("run", iterate, "300000000", env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert compiled(tmp_path) == 2  # The kernel's start, and then its loop.


def test_without_the_jit_auto_interprets_and_jit_says_what_is_missing(launcher, iterate, tmp_path):
    build = launcher.parents[1]
    for folder in ("bin", "lib"):
        shutil.copytree(build / folder, tmp_path / folder, symlinks=True, ignore=shutil.ignore_patterns("jit.so"))
    run = [tmp_path / "bin/cudaemu", "run"]
    assert subprocess.run([*run, iterate, "3000000"], check=False).returncode == 0
    done = subprocess.run([*run, "--engine", "jit", iterate, "1"], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "LLVM 19 or later" in done.stderr


@pytest.mark.usefixtures("module")
def test_the_program_may_have_an_llvm_of_its_own(cudaemu, iterate, tmp_path):
    by_version = {re.findall(r"\d+", path.name)[0]: path for path in Path("/usr/lib/x86_64-linux-gnu").glob("libLLVM*.so.*")}
    if len(by_version) < 2:
        pytest.skip("there is no shared LLVM here of another version than ours")
    subprocess.run(["cc", "-c", Path(__file__).parent / "programs/own_llvm.c"], cwd=tmp_path, check=True)
    for version in (min(by_version, key=int), max(by_version, key=int)):
        link = ["nvcc", iterate.with_suffix(".o"), "own_llvm.o", "-Xlinker", "--wrap=main", f"-l:{by_version[version].name}"]
        subprocess.run(link, cwd=tmp_path, check=True)
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / version)}
        done = cudaemu("run", "--engine", "jit", "./a.out", "1000", env=environment)
        assert done.returncode == 0, done.stderr
        assert compiled(tmp_path / version) == 1


@pytest.mark.usefixtures("module")
def test_the_jit_can_say_what_it_ran_and_print_its_ir(cudaemu, iterate):
    said = cudaemu("run", "--engine", "jit", iterate, "10", env=os.environ | {"CUDAEMU_JIT_LOG": "ir"}).stderr
    assert "define i32 @region0(" in said
    assert "_Z7iteratePjj: 1 regions ran compiled, and 1 warps ended there\n" in said
