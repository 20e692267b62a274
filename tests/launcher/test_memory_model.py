"""The race detector against labelled kernels, and against the reference model on the correct cases with parts removed."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
SUITE = TESTS / "launcher/programs/race_suite.cu"
PAIRS = re.findall(r"^PAIR\((\w+)", SUITE.read_text(), re.MULTILINE)


@pytest.mark.parametrize("options", ["--threads 1", "--seed 1", "--seed 2 --engine interpreter"])
def test_exactly_the_racy_kernels_of_the_suite_are_reported(cudaemu, runner, tmp_path, options):
    result = cudaemu("run", "--report", "report.json", *options.split(), runner.build(SUITE, []))
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert {finding["kind"] for finding in findings} == {"shared-race", "global-race"}
    racy = {f"{name}<true>" for name in PAIRS}
    assert set(re.findall(r" in (\w+<\w+>)\(\), block", result.stderr)) == racy
    assert "A shuffle or a vote orders no memory" in result.stderr


def test_a_kernel_that_is_left_out_may_still_end_a_streams_wait(cudaemu, runner):
    program = runner.build(TESTS / "cases/api/stream-order-of-values-and-pools.cu", ["-lcuda"])
    done = cudaemu("run", "--check-kernels", "add", program)
    assert (done.returncode, "of signal()" in done.stderr) == (0, True), done.stderr


@pytest.fixture
def rehearse(launcher, tmp_path):
    """Runs a program over tests/analysis/removals.cpp. Gives its output, and (what was removed, the races) for each rehearsal."""
    for name in ("libcudart.so.12", "libcudart.so.13"):
        (tmp_path / name).symlink_to(launcher.resolve().parents[1] / "tests/libremovals.so")

    def run(binary):
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        result = subprocess.run([binary], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        rows = [line.split("\t")[1:] for line in result.stderr.splitlines() if line.startswith("rehearsal")]
        assert [row for row in rows if row[2] != row[3]] == [], f"the detector and the model differ on {binary.name}"
        assert {ending for removed, ending, _, _ in rows if removed == "nothing"} == {"ran"}, binary.name
        return result.stdout, [(removed, races) for removed, _, _, races in rows]

    return run


def test_the_model_gives_the_labels_of_the_suite(runner, rehearse):
    _, rows = rehearse(runner.build(SUITE, []))
    assert [bool(races) for removed, races in rows if removed == "nothing"] == [True, False] * len(PAIRS)


def test_the_detector_agrees_with_the_model_when_synchronisation_is_removed(runner, rehearse):
    removals = []
    for source in sorted((TESTS / "cases/findings").glob("*.cu")):
        case = runner.Case(source, source.read_text())
        if case.header("expect") != "clean":
            continue
        output, rows = rehearse(runner.build(source, shlex.split(case.header("flags"))))
        assert output == source.with_suffix(".out").read_text(), source.name
        # Rehearsals count stores of equal values as races.
        assert any(races for removed, races in rows if removed == "nothing") == (source.stem == "clean-same-value-flag")
        removals += [races for removed, races in rows if removed != "nothing"]
    # Agreement means little unless both verdicts are common.
    assert 50 < removals.count("") < len(removals) - 100
