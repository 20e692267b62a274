"""NCCL and IPC between the three processes of programs/ranks.cu."""

import json
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "programs/ranks.cu"
LINE = {mark[1]: n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if (mark := re.search(r"// @(\S+)", line))}
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated", "--mca", "btl", "self,vader"]


@pytest.fixture(scope="module")
def program(launcher, tmp_path_factory):
    path = tmp_path_factory.mktemp("ranks") / "ranks"
    libraries = ["-lnccl", "-l:libmpi.so.40"]
    subprocess.run([launcher, "nvcc", "-std=c++17", "-arch=compute_90", SOURCE, *libraries, "-o", path], check=True)
    return path


def command(program, scenario):
    """With a second's patience, so that what is slow outlasts it."""
    starter = [*MPIRUN, "-n", "2" if scenario == "mpi-stuck" else "3"] if scenario.startswith("mpi") else []
    return ["--set=executive.hostPatience=1", *starter, program, scenario]


@pytest.mark.parametrize("scenario", ["collectives", "one-is-late", "mpi-slow", "ipc"])
def test_a_right_program_is_clean(cudaemu, program, scenario):
    done = cudaemu("run", "--fail-on=warning", *command(program, scenario))
    assert done.returncode == 0, done.stderr


# A bug, its kind of finding, the lines that this names, and what the report says.
BUGS = [
    ("other-verb", "api-misuse", "sum broadcast", "rank 1 calls ncclAllReduce of 8 .*rank 2 calls ncclBroadcast of 8"),
    ("sends-first", "deadlock", "send", "rank 0 calls ncclSend .* to rank 1.*rank 1 calls.*rank 2 calls ncclSend .* to rank 0"),
    ("opposite-orders", "deadlock", "sum", "wait for each other.*rank 0 calls.*rank 1 calls.*rank 2 calls"),
    ("one-leaves", "deadlock", "sum", "Rank 1 has ended"),
    ("mpi-stuck", "deadlock", "pair barrier", "rank 0 calls ncclAllReduce.*rank 1 waits in MPI_Barrier"),
    ("ungrouped", "api-misuse", "ungrouped", "several ranks by one thread"),
    ("endless-group", "api-misuse", "sum", "group that never ends"),
    ("overlap", "api-misuse", "gather", r"sendbuff = recvbuff \+ rank"),
    ("unwritten", "uninitialized-read", "sum", "at byte 16 "),
    ("too-long", "api-misuse", "sum", "would read outside its argument sendbuff"),
    ("ipc-overrun", "out-of-bounds", "add", "16-byte cudaIpcOpenMemHandle allocation"),
    ("ipc-freed", "use-after-free", "add", "the process that exported it"),
    ("ipc-freed", "api-misuse", "free", "another process still has open"),
]


@pytest.mark.parametrize(("bug", "kind", "marks", "words"), BUGS, ids=[bug[0] for bug in BUGS])
def test_a_bug_is_found(cudaemu, program, tmp_path, bug, kind, marks, words):
    done = cudaemu("run", "--report=out.json", "--fail-on=warning", *command(program, bug))
    findings = [each for each in json.loads((tmp_path / "out.json").read_text())["findings"] if each["kind"] == kind]
    named = [{frame.get("line") for site in finding["sites"] for frame in site["stack"]} for finding in findings]
    assert any(lines >= {LINE[mark] for mark in marks.split()} for lines in named), done.stderr
    assert (done.returncode, bool(re.search(words, done.stderr, re.DOTALL))) == (66, True), done.stderr


def test_a_rank_that_may_never_come_ends_the_run_as_incomplete(cudaemu, program):
    done = cudaemu("run", *command(program, "one-dozes"))
    assert (done.returncode, "has long waited for rank 1" in done.stderr) == (69, True), done.stderr
