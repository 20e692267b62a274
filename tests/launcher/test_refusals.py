"""Refusals that depend on the installed ptxas, or that need a scenario each."""

import os
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[1] / "cases/refusals"
NO_PTXAS = {**os.environ, "CUDAEMU_PTXAS": ""}


def test_common_rejections_need_no_ptxas(cudaemu, runner):
    source = CASES / "module-images.cu"
    done = cudaemu("run", runner.build(source, ["-lcuda", "-lnvrtc"]), env=NO_PTXAS)
    assert runner.judge_output(runner.Case(source, "// exit: 69"), done) == ""  # Its syntax errors might be our gaps.
    assert "line 7: operand 3 of 'add.u32' is a .b64 register, where .u32 is wanted" in done.stderr
    assert "\\x0a" not in done.stderr


@pytest.mark.parametrize("architecture", ["compute_90", "sm_80"])
def test_registers_without_a_cubin_for_the_device(cudaemu, runner, architecture):
    heavy = runner.build(CASES / "api-too-many-registers-for-block.cu", [f"-arch={architecture}"])
    exact, estimated = cudaemu("run", heavy), cudaemu("run", heavy, env=NO_PTXAS)
    assert (exact.returncode, "registers, so a block may have" in exact.stderr, "estimated" in exact.stderr) == (66, True, False)
    assert (estimated.returncode, "needs an estimated" in estimated.stderr) == (66, True)


@pytest.mark.parametrize("environment", [None, NO_PTXAS], ids=["ptxas", "estimate"])
def test_a_cap_on_registers_is_heeded(cudaemu, runner, environment):
    capped = runner.build(CASES / "api-too-many-registers-for-block.cu", ["-arch=compute_90", "-maxrregcount=64"])
    assert cudaemu("run", capped, env=environment).returncode == 0


def test_answers_of_ptxas_are_kept(cudaemu, runner, tmp_path):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(f"#!/bin/sh\necho >> {tmp_path}/runs\necho 'ptxas info    : Used 201 registers'\n")
    ptxas.chmod(0o755)
    heavy = runner.build(CASES / "api-too-many-registers-for-block.cu", ["-arch=compute_90"])
    environment = {**os.environ, "CUDAEMU_PTXAS": str(ptxas), "XDG_CACHE_HOME": str(tmp_path)}
    for _ in range(2):
        assert "needs 201 registers" in cudaemu("run", heavy, env=environment).stderr
    assert (tmp_path / "runs").read_text() == "\n"


def fake_ptxas(folder, script):
    """Gives an environment in which the script is ptxas, and nothing is cached."""
    (folder / "ptxas").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "ptxas").chmod(0o755)
    return {**os.environ, "CUDAEMU_PTXAS": str(folder / "ptxas"), "XDG_CACHE_HOME": str(folder)}


def test_a_failing_ptxas_gives_no_verdict(cudaemu, runner, tmp_path):
    source = CASES / "module-images.cu"
    environment = fake_ptxas(tmp_path, "echo 'ptxas fatal   : Unknown option'; exit 255")
    done = cudaemu("run", runner.build(source, ["-lcuda", "-lnvrtc"]), env=environment)
    assert runner.judge_output(runner.Case(source, "// exit: 69"), done) == ""
    assert not (tmp_path / "cudaemu/ptxas").exists()


def test_a_stuck_ptxas_leaves_the_estimate(cudaemu, runner, tmp_path):
    heavy = runner.build(CASES / "api-too-many-registers-for-block.cu", ["-arch=compute_90"])
    assert "needs an estimated" in cudaemu("run", heavy, env=fake_ptxas(tmp_path, "exec sleep 300")).stderr


def test_ptxas_is_found_beside_nvcc_and_has_the_environment(cudaemu, runner, tmp_path):
    heavy = runner.build(CASES / "api-too-many-registers-for-block.cu", ["-arch=compute_90"])
    environment = fake_ptxas(tmp_path, 'echo "ptxas info    : Used $COUNT registers"')
    nvcc = shutil.copy(environment.pop("CUDAEMU_PTXAS"), tmp_path / "nvcc")
    assert "needs 202 registers" in cudaemu("run", heavy, env=environment | {"CUDAEMU_NVCC": str(nvcc), "COUNT": "202"}).stderr


def test_a_count_for_another_device_has_a_margin(cudaemu, runner):
    # The cubin has 72 registers, and Hopper's code might have the 64 that would fit.
    near = runner.build(CASES / "api-too-many-registers-for-block.cu", ["-arch=sm_80", "-Xptxas=-maxrregcount=72"])
    assert cudaemu("run", near, env=NO_PTXAS).returncode == 0


@pytest.mark.parametrize(
    ("scenario", "output", "finding", "count"),
    [
        ("carveout", "0 720 1", "", 0),
        ("children", "0 701", "", 0),
        ("arithmetic", "154 1 1", "never checks", 4),
        ("threads", "", "never checks", 1),
        ("list", "", "cannot reach its argument A[0]", 1),
        ("later-allocation", "", "the memory is another device's", 1),
        ("peer-disabled", "0", "the memory is another device's", 1),
    ],
)
def test_scenario(cudaemu, runner, scenario, output, finding, count):
    program = runner.build(Path(__file__).parent / "programs/refused.cu", ["-O2", "-rdc=true", "-lcudadevrt", "-lcublas"])
    done = cudaemu("run", "--set", "executive.deviceCount=2", program, scenario)
    assert (done.stdout.split(), done.returncode) == (output.split(), 66 if finding else 0)
    assert not finding or done.stderr.count(finding) == count
