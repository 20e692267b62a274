"""Triton without PyTorch. CI runs these, as `./dev clients quick`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LAUNCHER = os.environ.get("CUDAEMU", HERE.parents[1] / "build/bin/cudaemu")
IDIOMS = HERE / "programs/triton_idioms.py"


@pytest.fixture
def run(tmp_path):
    """Gives the exit status, what was said, and the findings."""

    def run(*arguments, **variables):
        command = [LAUNCHER, "run", "--require-launch", "--report", tmp_path / "report.json", sys.executable, *arguments]
        environment = os.environ | {"PYTHONPATH": str(HERE / "scripts")} | variables
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)
        return done.returncode, done.stderr, json.loads((tmp_path / "report.json").read_text())["findings"]

    return run


def faulty_lines(finding):
    frames = [site["stack"][0] for site in finding["sites"] if "thread" in site]
    return [Path(frame["file"]).read_text().splitlines()[frame["line"] - 1] for frame in frames]


def test_idioms_are_clean_and_pass_the_screen(run):
    status, said, _ = run(IDIOMS, "correct", CUDAEMU_SCREEN="log")
    assert (status, said.count(": passed")) == (0, 5), said


@pytest.mark.parametrize(("bug", "hint"), [("within_a_program", "tl.debug_barrier()"), ("between_programs", "tl.atomic_add")])
def test_a_copy_that_is_used_races(run, bug, hint):
    status, said, [finding] = run(IDIOMS, bug)
    assert status == 66 and all(line.endswith("# faulty") for line in faulty_lines(finding))
    assert hint in said and "program (" in said and "__sync" not in said and "block (" not in said


def test_a_missing_mask_is_found_whatever_the_user_has_set(run):
    status, said, [finding] = run(HERE / "scripts/triton_bugs.py", "unmasked_load", TRITON_DISABLE_LINE_INFO="1")
    assert status == 66 and "FAULT" in faulty_lines(finding)[0]
    assert "mask=" in said and "launched at triton_bugs.py" in said


def test_a_copy_of_a_program_gets_its_own_lines_from_a_warm_cache(run, tmp_path):
    for program in (IDIOMS, shutil.copy(IDIOMS, tmp_path)):
        _, _, [finding] = run(program, "between_programs")
        assert finding["sites"][0]["stack"][0]["file"] == str(program)


def test_a_descriptor_whose_rank_is_never_set_has_one_dimension(run):
    assert run(IDIOMS, "one_dimension")[0] == 0


def test_tensor_cores(run):
    assert run(HERE / "scripts/triton_correct.py", "matmul_ragged", "matmul_tma_host_descriptor")[0] == 0
