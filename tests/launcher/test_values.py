"""Unwritten values, pools and local arrays. Each program has its bugs only when it is given an argument."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parent / "programs"
HOPPER = "-gencode=arch=compute_90a,code=compute_90a"
FLAGS = {"unwritten": [HOPPER, "-lcuda", "-lcublas"], "pools": [], "local_arrays": ["-G"]}


@pytest.fixture(scope="module")
def build(runner):
    return lambda name: runner.build(PROGRAMS / f"{name}.cu", FLAGS[name])


def faults_in(name):
    """The kind of finding that each marked line should have."""
    lines = enumerate((PROGRAMS / f"{name}.cu").read_text().splitlines(), 1)
    return {n: mark[1] or "uninitialized-read" for n, line in lines if (mark := re.search(r"// FAULT ?(\S*)", line))}


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize("name", FLAGS)
def test_the_correct_twins_draw_no_finding(cudaemu, build, name, engine):
    result = cudaemu("run", "--engine", engine, "--fail-on", "warning", build(name))
    assert (result.returncode, result.stdout) == (0, "cudaSuccess\n"), result.stderr


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize("name", FLAGS)
def test_exactly_the_marked_lines_are_reported(cudaemu, build, tmp_path, name, engine):
    result = cudaemu("run", "--engine", engine, "--report", "report.json", build(name), "bug")
    faults, found = faults_in(name), set()
    for finding in json.loads((tmp_path / "report.json").read_text())["findings"]:
        frames = [frame for site in finding["sites"] for frame in site["stack"]]
        lines = {frame["line"] for frame in frames if (frame.get("file") or "").endswith(f"{name}.cu")}
        own = {line for line in lines if faults.get(line) == finding["kind"]}
        assert own, finding["message"]
        found |= own
    assert found == set(faults), result.stderr


def test_each_operand_of_a_warpgroups_product_is_followed(cudaemu, build):
    text = cudaemu("run", build("unwritten"), "bug").stderr
    assert all(f"in group<{operand}>()" in text for operand in range(3)), text


def test_exactly_one_row_one_column_and_one_element_of_a_product_are_spoilt(cudaemu, runner, tmp_path):
    program = runner.build(PROGRAMS / "spoilt_products.cu", [HOPPER])
    result = cudaemu("run", program)
    assert result.returncode == 0, result.stderr
    cudaemu("run", "--report", "report.json", program, "all")
    # Findings of one line are counted together. A row and a column have one element in common.
    shapes = [(16, 16), (32, 8), (8, 32), (8, 32), (16, 16), (8, 8), (64, 8)]
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert sum(finding["count"] for finding in findings) == sum(m + n - 1 + 1 for m, n in shapes)


def test_findings_name_the_piece_and_the_array(cudaemu, build):
    text = cudaemu("run", build("pools"), "bug").stderr
    assert 'just past the end of the 100-byte pool piece "weights"' in text
    assert "What was written before a piece was handed out does not count" in text
    assert "4 bytes before the start of the 32-byte local variable b" in cudaemu("run", build("local_arrays"), "bug").stderr


def test_a_launch_that_is_left_out_copies_nothing_unwritten(cudaemu, build):
    result = cudaemu("run", "--check-kernels", "afterRelay", build("unwritten"))
    assert "uninitialised" not in result.stderr


def test_pools_are_checked_in_a_linked_program(launcher, tmp_path):
    subprocess.run([launcher, "nvcc", PROGRAMS / "pools.cu", "-o", "pools", "-lcudaemu"], cwd=tmp_path, check=True)
    result = subprocess.run(["./pools", "bug"], cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert "out-of-bounds write in past()" in result.stderr


def test_the_users_own_nvtx_tool_keeps_its_place(cudaemu, build, tmp_path):
    (tmp_path / "tool.c").write_text('#include <stdio.h>\nint InitializeInjectionNvtx2(void* t) { return puts("own tool"); }\n')
    subprocess.run(["cc", "-shared", "-fPIC", "tool.c", "-o", "tool.so"], cwd=tmp_path, check=True)
    result = cudaemu("run", build("pools"), env=os.environ | {"NVTX_INJECTION64_PATH": str(tmp_path / "tool.so")})
    assert result.stdout == "own tool\ncudaSuccess\n"
