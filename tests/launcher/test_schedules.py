"""The default order of blocks and warps, `--schedules`, and waits that never end."""

import json
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parent / "programs"
IMPATIENT = ("--set", "executive.hostPatience=0.6")


@pytest.fixture(scope="module")
def built(launcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedules")
    for output, source, flags in [("schedules", "schedules", []), ("waits", "waits", []), ("waits-G", "waits", ["-G"])]:
        subprocess.run(
            [launcher, "nvcc", "-arch=compute_90", *flags, PROGRAMS / f"{source}.cu", "-o", folder / output], check=True
        )
    return folder


@pytest.fixture
def check(cudaemu, built, tmp_path):
    """Runs "PROGRAM ARGUMENTS". Gives the process and its findings."""

    def run(command, *options, **settings):
        program, *arguments = command.split()
        done = cudaemu("run", "--report", "report.json", *options, built / program, *arguments, **settings)
        return done, json.loads((tmp_path / "report.json").read_text())["findings"]

    return run


def kinds(findings):
    return {finding["kind"] for finding in findings}


def line_of(mark):
    return next(n for n, line in enumerate((PROGRAMS / "waits.cu").read_text().splitlines(), 1) if line.endswith(f"// {mark}"))


# How many take part; then who writes and who reads, or who sums.
VISITS = ["2 0 1", "2 1 0", "3 0 1", "3 2 0", "8 0 7", "8 7 0", "8 3 4", "8 4 3", "8 0 6"]
SUMS = ["2 1", "3 0", "3 2", "8 0", "8 4", "8 7"]
RACES = [f"visit{who} {each}" for who in ("Blocks", "Warps") for each in VISITS]
RACES += [f"sum{who} {each}" for who in ("Blocks", "Warps") for each in SUMS]
RACES += ["visitBlocks 500 0 499", "visitBlocks 500 499 0", "sumBlocks 500 0", "sumBlocks 9000 8999"]


@pytest.mark.parametrize("options", ["--threads 1 --engine jit", "--threads 8"])
def test_a_race_that_some_order_hides_is_found_by_default(check, options):
    assert [race for race in RACES if kinds(check(f"schedules {race}", *options.split())[1]) != {"global-race"}] == []


@pytest.mark.parametrize("options", ["--threads 1", "--threads 8", "--seed 3"])
@pytest.mark.parametrize(
    ("command", "total"),
    [
        ("visitBlocks 8 3 3", 0),
        ("sumBlocks 500 -1", 500),
        ("sumWarps 8 -1", 8),
        ("chain 900 1", 900),
        ("chain 900 300", 3),
        ("teams 528 264", 528),
        ("teams 600 100", 600),
    ],
)
def test_blocks_that_count_on_a_gpus_order_finish(check, command, total, options):
    done, _ = check(f"schedules {command}", *options.split())
    assert (done.returncode, done.stdout) == (0, f"{total}\n"), done.stderr


def test_one_block_more_than_fit_cannot_meet(check):
    assert kinds(check("schedules teams 265 265")[1]) == {"deadlock"}


@pytest.mark.parametrize("blocks", [8, 1])
def test_the_order_varies_between_launches_but_not_between_runs(check, blocks):
    first, second = (check(f"schedules queue 5 {blocks}", "--threads", "1")[0].stdout for _ in range(2))
    assert first == second
    assert len(set(first.split()[:-1])) >= 3


def test_measuring_keeps_the_order_of_indices(check):
    assert check("schedules queue 1 8", "--threads", "1", "--profile")[0].stdout.startswith("01234567")


@pytest.mark.parametrize(
    ("buggy", "correct", "kind"),
    [
        ("transferBlocks 2 1", "transferBlocks 2 0", "deadlock"),
        ("transferWarps 2 1", "transferWarps 2 0", "deadlock"),
        ("transferStreams 2 1", "transferStreams 2 0", "deadlock"),
        ("fetch 1 0", "fetch 1 1", "shared-race"),
    ],
)
def test_schedules_find_more_and_their_seeds_repeat_it(check, buggy, correct, kind):
    done, findings = check(f"schedules {buggy}", "--schedules", "12")
    assert (done.returncode, kinds(findings)) == (66, {kind})
    seed = str(findings[0]["seed"])
    assert f"--seed {seed} " in done.stderr
    assert kinds(check(f"schedules {buggy}", "--seed", seed, "--threads", "1")[1]) == {kind}
    assert check(f"schedules {correct}", "--schedules", "12")[0].returncode == 0


def test_each_schedule_gets_the_input_and_only_the_first_prints(check, tmp_path):
    (tmp_path / "input").write_text("hello\n")
    with open(tmp_path / "input") as file:
        for source in ({"input": "hello\n"}, {"stdin": file}):
            done, _ = check("schedules echo", "--schedules", "3", **source)
            assert (done.returncode, done.stdout) == (0, "hello\n2\n")
            assert "3 launches checked" in done.stderr
    assert check("schedules echo", "--schedules", "3", input="")[0].returncode == 3


@pytest.mark.parametrize("command", ["waits counts", "waits library", "waits-G counts", "waits-G library"])
def test_a_back_off_hides_no_deadlock(check, command):
    done, findings = check(f"{command} synchronise")
    assert (done.stdout, kinds(findings)) == ("launched\nfailed\n", {"deadlock"})


@pytest.mark.parametrize("kernel", ["timed", "nested"])
def test_a_wait_that_gives_up_is_no_deadlock(check, kernel):
    done, _ = check(f"waits {kernel} synchronise", "--engine", "interpreter")
    assert (done.returncode, done.stdout) == (0, "launched\ndone\n")


@pytest.mark.parametrize("host", ["stream", "event", "flag", "nap"])
def test_a_host_that_only_polls_is_part_of_the_deadlock(check, host):
    done, findings = check(f"waits plain {host}", *IMPATIENT)
    assert (done.returncode, kinds(findings), done.stdout.split()[0]) == (66, {"deadlock"}, "launched")
    assert f"waits.cu:{line_of(host)} " in done.stderr


@pytest.mark.parametrize("host", ["sleep", "nap", "work", "chunks", "input"])
def test_a_host_that_is_busy_is_not_accused(check, host):
    done, _ = check(f"waits plain {host} 1800", *IMPATIENT)
    assert (done.returncode, done.stdout) == (0, "launched\ndone\n"), done.stderr


def test_a_long_wait_for_the_host_is_not_silent(check):
    done, _ = check("waits plain stream 4500")
    assert (done.returncode, done.stdout) == (0, "launched\ndone\n")
    assert f"polls at waits.cu:{line_of('DEVICE')} " in done.stderr
    assert "a host thread polls with cudaStreamQuery" in done.stderr
