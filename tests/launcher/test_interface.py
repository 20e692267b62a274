"""What each option and key does, where no other file tests that; and that the manual and the help name them all."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def kinds(cudaemu, bugs, tmp_path):
    def run(options, *steps):
        cudaemu("run", "--report", "out.json", *options, bugs / "bugs", *steps)
        return [finding["kind"] for finding in json.loads((tmp_path / "out.json").read_text())["findings"]]

    return run


@pytest.mark.parametrize(
    ("check", "key", "step", "kind"),
    [
        ("memory", "memoryChecker.enabled", "overrun", "out-of-bounds"),
        ("init", "memoryChecker.checkInitialization", "warning", "uninitialized-read"),
        ("shared-race", "raceDetector.shared", "race", "shared-race"),
        ("global-race", "raceDetector.global", "collide", "global-race"),
        ("stream-race", "raceDetector.streams", "streams", "stream-race"),
        ("shared-race", "raceDetector.enabled", "race", "shared-race"),
        ("sync", "syncChecker.enabled", "diverge", "barrier-divergence"),
        ("api", "apiChecker.enabled", "refused", "api-misuse"),
    ],
)
def test_each_check_has_its_switches(kinds, check, key, step, kind):
    assert kinds(["--checks", check], step) == [kind]
    assert kinds(["--checks", "none"], step) == kinds(["--set", f"trace.{key}=false"], step) == []


def test_keys_that_add_findings(kinds):
    assert kinds([], "repeat") == []
    assert kinds(["--set", "trace.raceDetector.ignoreIrrelevantWrites=false"], "repeat") == ["global-race"]
    assert kinds(["--set", "trace.memoryChecker.checkLeaks=true"], "clean") == ["leak"]


def test_choosing_what_is_checked(cudaemu, kinds, bugs):
    assert kinds(["--check-kernels", "^coll"], "race", "collide") == ["global-race"]
    assert kinds(["--check-launches", "1"], "clean", "race", "collide") == ["global-race"]
    done = cudaemu("run", "--check-launches", "1", bugs / "bugs", "clean", "race")
    assert done.stderr == "cudaemu: 2 launches run, 1 checked (left out: 1 of rotate()), no findings\n"


def test_halting_at_the_first_finding(cudaemu, bugs):
    done = cudaemu("run", "--set", "report.haltOnFirst=true", bugs / "bugs", "race", "sync", "ready")
    assert (done.returncode, done.stdout) == (66, "")


def test_a_kernel_timeout(cudaemu, bugs):
    done = cudaemu("run", "--kernel-timeout", "0.05", bugs / "bugs", "linger")
    assert (done.returncode, "in linger() for running too long; thread (0,0,0)" in done.stderr) == (69, True)


def test_requiring_a_launch_and_quiet(cudaemu):
    assert cudaemu("run", "--require-launch", "true").returncode == 69
    done = cudaemu("run", "--quiet", "--", "true")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("setting", ["executive.engine=interpreter", "executive.seed=3"])
def test_one_thread_repeats_exactly(cudaemu, bugs, setting):
    first, second = (cudaemu("run", "--threads", "1", "--set", setting, bugs / "bugs", "race", "collide") for _ in range(2))
    assert (first.returncode, first.stderr) == (66, second.stderr)


def test_a_simd_build_gives_the_same_findings_or_is_refused(cudaemu, bugs):
    runs = [cudaemu("run", "--set", f"executive.simd={name}", bugs / "bugs", "race") for name in ("portable", "avx2", "avx512")]
    ran = [done.stderr for done in runs if "which this CPU or this build lacks" not in done.stderr]
    assert set(ran) == {cudaemu("run", bugs / "bugs", "race").stderr}


def test_the_kernel_timers_file(cudaemu, bugs, tmp_path):
    timer = 'trace.kernelTimer={"enabled": true, "outputFile": "times.json"}'
    cudaemu("run", "--set", timer, bugs / "bugs", "clean", "wide")
    assert [each["grid"][0] for each in json.loads((tmp_path / "times.json").read_text())["kernelTimes"]] == [1, 64]


def test_the_seed_changes_the_order(cudaemu, bugs):
    assert len({cudaemu("run", "--threads", "1", "--seed", str(n), bugs / "bugs", "collide").stderr for n in range(8)}) > 1


@pytest.mark.parametrize(
    ("option", "key", "value"),
    [
        ("--engine=jit", "executive.engine", "jit"),
        ("--threads=3", "executive.workerThreadLimit", 3),
        ("--device=a100", "executive.device", "a100"),
        ("--device=rtx4090", "executive.device", "rtx4090"),
        ("--fail-on=warning", "report.failOn", "warning"),
        ("--error-exitcode=5", "report.errorExitCode", 5),
        ("--report=a.xml", "report.files", ["a.xml"]),
        ("--suppressions=a.json", "report.suppressions", ["a.json"]),
    ],
)
def test_an_option_is_its_key(cudaemu, option, key, value):
    assert cudaemu("config", option).stdout == cudaemu("config", "--set", f"{key}={json.dumps(value)}").stdout
    assert json.loads(cudaemu("config", option).stdout.split("\n", 1)[1])[key.split(".")[0]][key.split(".")[1]] == value


def leaves(group, prefix=""):
    """The values, by their keys' whole names."""
    found = {}
    for name, value in group.items():
        found |= leaves(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return found


DEFAULTS = leaves(json.loads((ROOT / "configure.json").read_text()))
CHOICES = {"executive.engine": "jit", "executive.simd": "portable", "executive.device": "t4", "report.failOn": "warning"}


def test_each_key_sets_itself_alone(cudaemu, tmp_path):
    for key, default in DEFAULTS.items():
        other = CHOICES.get(key, {bool: not default, int: 7, float: 7, str: "x", list: ["x"]}[type(default)])
        (tmp_path / "one.json").write_text(
            "".join(f'{{"{part}": ' for part in key.split(".")) + json.dumps(other) + "}" * len(key.split("."))
        )
        now = leaves(json.loads(cudaemu("config", "--config", "one.json").stdout.split("\n", 1)[1]))
        changed = {name: value for name, value in now.items() if value != DEFAULTS.get(name)}
        if key == "trace.plugins":
            other = [{"path": "x", "arguments": ""}]
        if key.endswith("Trace"):  # It becomes an object.
            assert changed[key + ".enabled"] and all(name.startswith(key) for name in changed)
        else:
            assert changed == {key: other}


def test_every_command_option_and_key_is_in_the_manual_and_in_a_test(cudaemu):
    usage = cudaemu("--help").stdout
    options = set(re.findall(r"^  (--[\w-]+)", usage, re.MULTILINE))
    commands = re.findall(r"^  cudaemu (\w+)", usage, re.MULTILINE)
    keys = [key.rsplit(".", 1)[1] for key in DEFAULTS]
    assert min(len(options), len(keys)) > 20 and len(commands) == 9
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in [*options, *keys, *(f"cudaemu {each}" for each in commands)] if name not in manual] == []
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    # A key that an option stands for is tested through the option.
    through_options = re.findall(r"\w+(?=`[^|]*\| `--)", manual)
    names = [*options, *(f'"{each}"' for each in commands), *(key for key in keys if key not in through_options)]
    assert [name for name in names if name not in tests] == []
