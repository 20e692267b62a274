"""Races between host code and device work, and what watching for them must leave alone."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "programs/host.cu"
RACES = """variable oneByte oneTooFar memcpyOut systemCall throughPointer behindLongKernel registeredKernel graphToStack
graphFromHeap writtenAfterFlag readAfterLongPoll flagWithoutBarrier flagBehindCopy hostFunctionWrites otherThread
loopOnCopiedResult sumOfCopiedResults swappedWord swappedTable behindHostFunction amongManyAllocations"""
BUGS = dict.fromkeys(RACES.split(), "host-race") | {
    "threadsShareBuffer": "stream-race",
    "freedPinned": "use-after-free",
    "staticArray": "api-misuse",
    "callersArray": "api-misuse",
    "graphFromEndedFrame": "api-misuse",
    "untouchedPage": "uninitialized-read",
    "untouchedAfterVolatile": "uninitialized-read",
}
HARMLESS = """systemCalls blockedRead ownHandlers forked threadsWithLock conversation streamSetsFlag streamAwaitsHost
smallHalves largeHalves pathsAndStructures conditionVariable timerBesideGraph pollWithSleep pollWithQuery"""


@pytest.fixture(scope="module")
def programs(launcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    for arguments in (
        ["-c", SOURCE, "-o", "host.o", "-g", "-arch=compute_90"],
        ["host.o", "-o", "linked", "-lcudaemu"],
        ["host.o", "-o", "sanitized", "-lcudaemu", "-Xcompiler", "-fsanitize=address"],
    ):
        subprocess.run([launcher, "nvcc", *arguments], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize(("scenario", "kind"), BUGS.items())
def test_bug_is_found_at_its_lines(cudaemu, programs, tmp_path, scenario, kind):
    done = cudaemu("run", "--report", "out.json", programs / "linked", scenario)
    findings = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert {finding["kind"] for finding in findings} == {kind}, done.stderr
    lines = SOURCE.read_text().splitlines()
    marked = {n for n, line in enumerate(lines, 1) if scenario in line.partition("// ")[2].split()}
    named = {frame.get("line") for finding in findings for site in finding["sites"] for frame in site["stack"]}
    assert marked and marked <= named, done.stderr


@pytest.mark.parametrize("scenario", [*BUGS, *HARMLESS.split()])
def test_correct_program_is_left_alone(cudaemu, programs, scenario):
    done = cudaemu("run", "--fail-on", "warning", programs / "linked", scenario, "correct")
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_launches_that_go_unwatched_are_mentioned_once(cudaemu, programs):
    assert "not checked" not in cudaemu("run", programs / "linked", "amongManyAllocations", "correct").stderr
    assert cudaemu("run", programs / "linked", "oftenAmongManyAllocations", "correct").stderr.count("not checked") == 1


def test_check_has_its_switches(cudaemu, programs):
    assert "race between the host" in cudaemu("run", "--checks", "host-race", programs / "linked", "variable").stderr
    assert cudaemu("run", "--set", "trace.raceDetector.host=false", programs / "linked", "variable").returncode == 0


@pytest.mark.parametrize("program", ["linked", "sanitized"])
def test_without_the_launcher(programs, tmp_path, program):
    def run(*arguments):
        command = ["env", "ASAN_OPTIONS=detect_leaks=0", programs / program, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)

    assert "race between the host" in run("oneByte").stderr
    for scenario in ("systemCalls", "ownHandlers", "graphFromHeap"):
        done = run(scenario, "correct")
        assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_debugger_is_not_stopped(programs, tmp_path):
    command = ["gdb", "-batch", "-ex", "run", "--args", programs / "linked", "systemCalls", "correct"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert "exited normally" in done.stdout
    assert "a debugger is attached" in done.stderr
