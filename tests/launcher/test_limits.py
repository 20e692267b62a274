"""A host that has too little, and a program that has a sanitizer of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "programs/hungry.cu"
SUM = f"{sum(n ^ 1 for n in range(64))}\n"

pytestmark = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="a sanitized build needs terabytes of addresses")


@pytest.fixture(scope="module")
def built(launcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    sanitized = ["-Xcompiler", "-fsanitize=address"]
    for arguments in [
        [SOURCE, "-o", "plain"],
        [SOURCE, "-c", "-o", "asan.o", *sanitized],
        ["asan.o", "-o", "asan", *sanitized],
        ["asan.o", "-o", "asan-linked", "-lcudaemu", *sanitized],
    ]:
        subprocess.run([launcher, "nvcc", *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture
def limited(launcher, built, tmp_path):
    def run(limits, *arguments, engine="interpreter"):
        report = tmp_path / "report.json"
        command = [launcher, "run", "--report", report, "--threads", "2", "--engine", engine, built / "plain", *arguments]
        shell = ["bash", "-c", f'ulimit -S {limits} && exec "$@"', "bash"]
        done = subprocess.run([*shell, *command], capture_output=True, text=True, timeout=120, check=False)
        return done, " ".join(json.loads(report.read_text())["incomplete"])

    return run


def test_more_than_the_device_has_gives_the_gpus_error(limited):
    done, incomplete = limited("-v 1000000", "100000")
    assert (done.returncode, done.stdout, incomplete) == (0, "cudaErrorMemoryAllocation\n", "")


def test_more_than_the_host_allows_is_incomplete(limited):
    assert limited("-v 1000000", "100")[0].stdout == SUM
    done, incomplete = limited("-v 1000000", "2000")
    assert (done.returncode, done.stdout) == (69, "cudaErrorMemoryAllocation\n")
    assert "executive.memoryMegabytes" in incomplete


def test_a_kernel_that_runs_out_of_memory_is_incomplete(limited):
    done, incomplete = limited("-v 4000000", "1", "starve")
    assert (done.returncode, "out of memory" in incomplete) == (69, True), done.stderr


def test_a_refused_thread_is_incomplete(limited):
    done, incomplete = limited("-v 1000000 -s 2000000", "1")  # Each new thread's stack is as large as that limit.
    assert (done.returncode, "refused a thread" in incomplete) == (69, True), done.stderr


def test_any_limit_gives_the_result_or_is_incomplete(limited):
    statuses = set()
    for megabytes in [*range(60, 300, 20), 1000]:
        done, incomplete = limited(f"-v {megabytes << 10}", "16")
        assert (done.returncode, done.stdout) == (0, SUM) or (done.returncode == 69 and incomplete), done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 69}


@pytest.mark.parametrize("way", ["launched", "linked"])
def test_a_program_may_have_address_sanitizer(launcher, built, way):
    def run(*scenario):
        command = [launcher, "run", "--quiet", built / "asan"] if way == "launched" else [built / "asan-linked"]
        return subprocess.run([*command, "1", *scenario], capture_output=True, text=True, timeout=120, check=False)

    clean, ours, theirs = run(), run("device-overrun"), run("host-overrun")
    assert (clean.returncode, clean.stdout, clean.stderr) == (0, SUM, "")
    assert (ours.returncode, "out-of-bounds" in ours.stderr, "Sanitizer" in ours.stderr) == (66, True, False), ours.stderr
    assert (theirs.returncode, "AddressSanitizer: heap-buffer-overflow" in theirs.stderr) == (1, True)
