"""Where the count of registers and the verdict on PTX come from, when there is no cubin or no ptxas."""

import os
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[1] / "cases/refusals"
NO_PTXAS = {**os.environ, "CUDAEMU_PTXAS": ""}


def test_common_rejections_need_no_ptxas(cudaemu, runner):
    source = CASES / "module-images.cu"
    done = cudaemu("run", runner.build(source, ["-lcuda", "-lnvrtc"]), env=NO_PTXAS)
    assert runner.judge_output(runner.Case(source, "// exit: 69"), done) == ""  # Its syntax errors might be our gaps.
    assert "line 7: operand 3 of 'add.u32' is a .b64 register, where .u32 is wanted" in done.stderr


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
