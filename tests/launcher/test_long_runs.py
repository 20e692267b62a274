"""Progress, `--time-limit` and Ctrl-C."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "programs/long_run.cu"
EAGER = ("--set", "report.progressAfter=0.1")


@pytest.fixture(scope="module")
def built(launcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    for arguments in (
        ["-arch=compute_90", "-Xcompiler", "-fPIC", "-c", SOURCE],
        ["long_run.o", "-o", "libapp.so", "-shared"],
        ["long_run.o", "-o", "app"],
        ["long_run.o", "-o", "linked", "-lcudaemu"],
    ):
        subprocess.run([launcher, "nvcc", *arguments], cwd=folder, check=True)
    return folder


def assert_last_words(out, err):
    assert set(out.splitlines()) == {"from stdio", "from a stream", "from the device"}, err
    for words in (
        "out-of-bounds write in quick()",
        " s went:",
        "%  endless()",
        "500 more queued",
        "3 launches checked, 1 finding",
    ):
        assert words in err, err


@pytest.mark.parametrize("script", ['exec "$0"', '"$0"; sleep 1000'])
def test_the_time_limit(cudaemu, built, tmp_path, script):
    done = cudaemu("run", "--time-limit", "3", "--report=out.json", "sh", "-c", script, built / "app")
    assert_last_words(done.stdout, done.stderr)
    report = json.loads((tmp_path / "out.json").read_text())
    assert (done.returncode, report["launches"], len(report["incomplete"])) == (66, 3, 1)
    assert "time limit of 3 s" in report["incomplete"][0]


def test_the_time_limit_of_a_linked_program(built, tmp_path):
    (tmp_path / "configure.json").write_text('{"executive": {"timeLimit": 3}}')
    done = subprocess.run([built / "linked"], cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)
    assert_last_words(done.stdout, done.stderr)
    assert done.returncode == 66


def test_the_time_limit_ends_a_program_without_cuda(cudaemu):
    assert cudaemu("run", "--time-limit", "0.2", "sh", "-c", "trap '' TERM; sleep 1000").returncode == 69
    assert cudaemu("run", "--time-limit", "1000", "true").returncode == 0


def interrupt_at(command, cues):
    """Presses Ctrl-C each time that stderr shows the next cue."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options) as run:
        err = ""
        for cue in cues:
            while cue not in err and (line := run.stderr.readline()):
                err += line
            run.send_signal(signal.SIGINT)
        err += run.stderr.read()
        return run.stdout.read(), err, run.wait(120)


@pytest.mark.parametrize(("how", "more"), [("", []), ("handles", ["press it again"])])
def test_ctrl_c(launcher, built, how, more):
    progress = "3 launches, 1 finding; endless() for "
    out, err, status = interrupt_at([launcher, "run", "--time-limit=100", *EAGER, built / "app", how], [progress, *more])
    assert_last_words(out, err)
    assert status == 128 + signal.SIGINT


@pytest.mark.parametrize(("handler", "more"), [("signal.default_int_handler", []), ("print", ["press it again"])])
def test_ctrl_c_ends_python_while_it_waits_for_a_kernel(launcher, built, handler, more):
    text = f"import ctypes, signal; signal.signal(signal.SIGINT, {handler}); ctypes.CDLL({str(built / 'libapp.so')!r}).main(0)"
    command = [launcher, "run", "--time-limit=30", *EAGER, sys.executable, "-c", text]
    _, err, status = interrupt_at(command, ["endless() for ", *more])
    assert (status, "KeyboardInterrupt" in err, "1 finding" in err) == (128 + signal.SIGINT, not more, True)


def test_repeated_launches_draw_one_note(launcher, cudaemu, built):
    _, err, _ = interrupt_at([launcher, "run", "--time-limit=100", *EAGER, built / "app", "repeats"], ["--check-launches"])
    assert err.count("--check-launches 1 would save") == 1 and "again() has run" in err
    assert "would save" not in cudaemu("run", "--time-limit=1", "--check-launches=1", *EAGER, built / "app", "repeats").stderr
