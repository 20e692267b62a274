"""`cudaemu ptx` on what nvcc really emits."""

import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("ptx_variety.cu")


def nvcc(output, *flags):
    subprocess.run(["nvcc", "-std=c++17", SOURCE, "-o", output, *flags], check=True)
    return output


def assemble(ptx):
    cubin = ptx.with_suffix(".cubin")
    subprocess.run(["ptxas", "-arch=sm_90", ptx, "-o", cubin], check=True)
    return cubin


@pytest.mark.parametrize("flag", ["-lineinfo", "-G"])
def test_ptxas_accepts_what_we_print_and_it_parses_back(cudaemu, tmp_path, flag):
    original = nvcc(tmp_path / "original.ptx", "-ptx", "-arch=compute_90", flag)
    printed = cudaemu("ptx", original)
    assert printed.returncode == 0, printed.stderr
    sections = re.compile(r"\.section\s+(\.\w+)")
    assert sections.findall(printed.stdout) == sections.findall(original.read_text()) != []
    (tmp_path / "printed.ptx").write_text(printed.stdout)
    assert assemble(tmp_path / "printed.ptx").stat().st_size > 0
    assert cudaemu("ptx", "printed.ptx").stdout == printed.stdout


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_finds_the_kernels_in_an_object_file(cudaemu, tmp_path, mode):
    binary = nvcc(tmp_path / "variety.o", "-c", "-arch=compute_90", f"--compress-mode={mode}")
    assert cudaemu("ptx", "--kernels", binary).stdout.startswith("variety(int*, int)\tsm_90\t")


def test_says_when_there_is_no_ptx_or_the_fatbin_is_cut(cudaemu, tmp_path):
    fatbin = nvcc(tmp_path / "machine-code.fatbin", "-fatbin", "-gencode", "arch=compute_90,code=sm_90")
    done = cudaemu("ptx", fatbin)
    assert done.returncode == 69 and "-arch=sm_90" in done.stderr
    fatbin.write_bytes(fatbin.read_bytes()[:200])
    done = cudaemu("ptx", fatbin)
    assert done.returncode == 2 and "cut short" in done.stderr


def test_draws_the_control_flow_graph(cudaemu, tmp_path):
    (tmp_path / "loop.ptx").write_text(".version 9.0\n.target sm_90\n.entry k() { .reg .pred p; top: @p bra top; ret; }")
    graph = cudaemu("ptx", "--cfg", "loop.ptx").stdout
    assert sorted(line.strip() for line in graph.splitlines() if "->" in line) == ["b0 -> b0;", "b0 -> b1;"]


def test_broken_ptx_is_placed(cudaemu, tmp_path):
    (tmp_path / "bad.ptx").write_text(".version 9.0\n.target sm_90\n.entry k() {\n  add.u32 1;\n}\n")
    done = cudaemu("ptx", "bad.ptx")
    assert (done.returncode, done.stderr) == (2, "cudaemu: bad.ptx:4:3: 'add.u32' takes 3 operands, not 1\n")
