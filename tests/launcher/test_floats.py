"""The `float` check."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "programs/floats.cu"
LINE = {mark[1]: n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if (mark := re.search(r"// @(\S+)", line))}


@pytest.fixture(scope="module")
def program(launcher, tmp_path_factory):
    path = tmp_path_factory.mktemp("floats") / "floats"
    subprocess.run([launcher, "nvcc", "-arch=compute_90", SOURCE, "-o", path], check=True)
    return path


@pytest.fixture
def check(cudaemu, program, tmp_path):
    def run(arguments, *options, **variables):
        command = ["--report=out.json", "--checks=default,float", *options, program, *arguments.split()]
        done = cudaemu("run", *command, env=os.environ | variables)
        return done.stderr, json.loads((tmp_path / "out.json").read_text())["findings"]

    return run


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(
    ("name", "bad", "good", "says"),
    [
        ("divide", "0 0", "inf 2", "gives NaN from 0, 0(?s:.*)divisor is zero"),
        ("root", "-4 0", "nan 0", "gives NaN from -4"),
        ("logarithm", "0 1", "inf 1", "gives -inf(?s:.*)logarithm"),
        ("wide", "800 0", "inf 0", "gives inf"),
        ("narrow", "70000 0", "65000 0", "gives inf from 70000(?s:.*)narrower type"),
        ("brain", "1e30 0", "1e10 0", "gives inf"),
        ("accumulate", "1e38 0", "1e36 0", "gives inf"),
        ("rows", "1e6 0", "1e5 0", r"gives inf from 1e\+(36|06), 1e\+(06|36)"),
        ("relay", "1e30 0", "inf 0", r"`mul.*f32` gives inf from 1e\+30, 1e\+30(?s:.*)reaches byte 244"),
        ("causal", "-1e30 1e30", "-1e10 1e10", "gives -inf from"),
        ("arc", "1.5 0", "1 0", r"hint: .*\[-1, 1\]"),
        ("spread", "0 1", "0 2", "divisor is zero"),
        ("tensor", "300 300", "3 inf", "gives inf"),
        ("modulo", "5 0", "nan 2", "gives NaN(?s:.*)divisor is zero"),
        ("wideModulo", "5 -0", "5 nan", "gives NaN(?s:.*)divisor is zero"),
        ("overwritten", "1 0", "1 2", "gives inf from 1, 0"),
        ("maskedLog", "0 0", "2 0", "gives -inf"),
        ("maskedQuickLog", "0 0", "2 0", "gives -inf from 0"),
        ("maskedExp", "1e30 0", "2 0", "gives inf"),
        ("maskedHalf", "300 300", "200 300", "gives inf"),
    ],
)
def test_the_first_is_named(check, engine, name, bad, good, says):
    text, [finding] = check(f"{name} {bad}", f"--engine={engine}")
    assert (finding["kind"], finding["severity"], bool(re.search(says, text))) == ("float-exception", "error", True), text
    assert LINE[name] in [frame["line"] for frame in finding["sites"][0]["stack"]]
    assert [each for each in check(f"{name} {good}", f"--engine={engine}")[1] if each["severity"] == "error"] == []


@pytest.mark.parametrize("other", ["1", "-inf", "nan"])
def test_what_is_meant_or_thrown_away_is_no_finding(check, other):
    assert check(f"harmless 120 {other}")[1] == []


@pytest.mark.parametrize("name", ["maskedLog", "maskedQuickLog", "maskedExp", "maskedHalf", "maskedCall", "maskedRow"])
def test_a_mask_is_cleared_without_following_it(check, name):
    text, findings = check(f"{name} 2 3", CUDAEMU_SCREEN="log")
    assert (findings, bool(re.search(f"{name}.*: passed", text))) == ([], True)


def test_a_nan_from_infinite_inputs_is_a_warning(check):
    text, [finding] = check("masked -inf -inf")
    assert (finding["severity"], "gives NaN from -inf, -inf" in text) == ("warning", True)


@pytest.mark.parametrize(("checks", "count"), [("default", 0), ("float", 1)])
def test_it_is_off_unless_asked_for(check, checks, count):
    assert len(check("divide 1 0", f"--checks={checks}")[1]) == count
    assert len(check("divide 1 0", f"--checks={checks}", "--set", "trace.floatChecker.enabled=true")[1]) == 1
