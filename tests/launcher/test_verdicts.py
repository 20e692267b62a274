"""A racy or cut-short run never passes, however its processes start and end, and leaves no earlier run's report."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from test_processes import REPORTS, load, until

PROGRAMS = Path(__file__).parent / "programs"
unsanitized = pytest.mark.skipif("san.so" in os.environ.get("LD_PRELOAD", ""), reason="the child would lose the sanitizer")


def kinds(folder):
    return sorted(finding["kind"] for finding in load(folder / "out.json")["findings"])


@pytest.fixture
def script(cudaemu, bugs):
    """Runs a shell's text under the launcher. `$0` is the program with the bugs."""
    return lambda text, *words, **options: cudaemu("run", *REPORTS, "sh", "-c", text, bugs / "bugs", *words, **options)


@unsanitized
def test_every_way_of_starting_a_child_is_followed(script, tmp_path):
    subprocess.run(["cc", "-w", PROGRAMS / "starter.c", "-o", tmp_path / "starter"], check=True)
    ways = re.findall(r'WAY\("(\w+)"\)', (PROGRAMS / "starter.c").read_text())
    done = script('for way; do CUDAEMU_TEST=$way ./starter $way "$0"; done', *ways)
    [finding] = load(tmp_path / "out.json")["findings"]
    assert (done.returncode, [each["test"] for each in finding["seenBy"]]) == (66, sorted(ways))


@pytest.mark.parametrize(
    "text",
    [
        'env -i "$0" race',
        'env -i sh -c \'env -i "$0" race\' "$0"',
        'LD_PRELOAD=libm.so.6 "$0" race',
        'LD_PRELOAD= "$0" race',
        'unset CUDAEMU_RUN_FOLDER CUDAEMU_SETTINGS; "$0" race',
        '$1 -c "import subprocess, sys; subprocess.run([sys.argv[1], \'race\'], env={})" "$0"',
        "$1 -c \"import os; os.posix_spawn(os.sys.argv[1], ['a', 'race'], {str(n): '' for n in range(9999)}); os.wait()\" \"$0\"",
        '"$0" clearenv race',
    ],
)
@unsanitized
def test_a_changed_environment_loses_nothing(script, tmp_path, text):
    assert (script(text + "; true", sys.executable).returncode, kinds(tmp_path)) == (66, ["shared-race"])


@unsanitized
def test_a_child_keeps_its_own_environment_too(cudaemu):
    lines = cudaemu("run", "env", "-i", "A=b", "LD_PRELOAD=libm.so.6", "env").stdout.splitlines()
    [preload] = [line for line in lines if line.startswith("LD_PRELOAD=")]
    assert ("A=b" in lines, preload.endswith("/libcudaemu.so:libm.so.6")) == (True, True)
    assert cudaemu("run", "env", "-i", "CUDAEMU_LEAVE_ALONE=1", "env").stdout == "CUDAEMU_LEAVE_ALONE=1\n"


@unsanitized
def test_a_static_descendant_is_no_pass(cudaemu, script, tmp_path):
    (tmp_path / "bin").mkdir()
    for name, start in {"cuda": '__attribute__((section(".nv_fatbin")))', "plain": ""}.items():
        text = start + " const char code[16] = {1}; int main() { return 3; }"
        subprocess.run(["cc", "-static", "-xc", "-", "-o", tmp_path / "bin" / name], input=text, text=True, check=True)
    on_path = os.environ | {"PATH": f"{os.environ['PATH']}:{tmp_path}/bin"}
    for done in (script("sh -c 'env -i bin/cuda; true'"), script("cuda; true", env=on_path), cudaemu("run", "cuda", env=on_path)):
        assert (done.returncode, "without -static" in done.stderr) == (69, True)
    assert script("bin/plain").returncode == 3


def test_a_script_in_the_background_is_waited_for(script, tmp_path):
    assert script('(sleep 2.5; "$0" race) >log 2>&1 &').returncode in (66, 69)  # A slow machine outlasts the wait.
    until(lambda: kinds(tmp_path) == ["shared-race"])


def test_a_script_that_outlasts_the_wait_is_no_pass(script):
    done = script("""setsid sh -c 'sleep 100; "$0" race' "$0" >log 2>&1 & echo $!""")
    os.killpg(int(done.stdout), signal.SIGKILL)
    assert (done.returncode, "at work in the background" in done.stderr) == (69, True)


def test_a_program_that_the_dynamic_loader_runs_is_checked(script):
    assert script('/lib64/ld-linux-x86-64.so.2 "$0" race; true').returncode == 66


def test_a_program_left_before_its_first_call_is_no_pass(script):
    done = script('setsid "$0" pause >log 2>&1 & echo $!')
    os.kill(int(done.stdout), signal.SIGKILL)
    assert (done.returncode, "before 1 CUDA process" in done.stderr) == (69, True)


def test_a_server_that_outlives_the_run_adds_to_its_report(script, tmp_path):
    os.mkfifo(tmp_path / "request")
    assert script('"$0" clean; (read step <request; exec "$0" $step) >log 2>&1 &').returncode == 0
    (tmp_path / "request").write_text("race\n")
    until(lambda: (report := load(tmp_path / "out.json"))["verdict"] == "findings" and not report["incomplete"])
    assert load(tmp_path / "out.json")["launches"] == 2


@pytest.mark.parametrize(
    ("how", "before", "status"),
    [
        *((how, signal.SIG_DFL, 69) for how in ("TERM", "INT", "HUP", "QUIT")),
        ("HUP", signal.SIG_IGN, 0),
        ("USR1", signal.SIG_DFL, 0),
    ],
)
def test_a_signal_that_the_program_catches(cudaemu, how, before, status):
    number = signal.Signals["SIG" + how]
    text = f"""import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, [{number:d}])
os.kill(os.getppid(), {number:d}); signal.sigwait([{number:d}])"""
    done = cudaemu("run", sys.executable, "-c", text, preexec_fn=lambda: signal.signal(number, before))
    assert (done.returncode, "interrupted by signal" in done.stderr) == (status, status != 0)


@pytest.mark.parametrize(("steps", "status"), [("clean", 0), ("race", 66), ("linger", 69), ("linger race", 69)])
def test_exec_hides_nothing(script, bugs, tmp_path, steps, status):
    assert script(f'"$0" {steps} exec').returncode == status
    assert subprocess.run([bugs / "linked", *steps.split(), "exec"], cwd=tmp_path, check=False).returncode == status


def test_a_death_within_a_launch_fails_the_inner_launcher_too(script, launcher):
    done = script('"$1" run sh -c \'"$0" linger abort; true\' "$0"; echo $?; "$1" run "$0" clean; echo $?', launcher)
    assert (done.returncode, done.stdout) == (69, "69\n0\n")


@pytest.mark.parametrize(
    "options", [["--no-such"], ["--threads", "x"], ["--config", "absent"], ["--set", 'trace.plugins=["absent"]']]
)
def test_a_bad_option_leaves_no_clean_report(cudaemu, tmp_path, options):
    assert cudaemu("run", *REPORTS, "true").returncode == 0
    mine = [tmp_path / f"mine.{kind}" for kind in ("json", "html", "xml", "sarif")]
    for path in mine:
        path.write_text("Notes on cudaemu")
    assert cudaemu("run", *options, *REPORTS, "true", *(f"--report={path}" for path in mine)).returncode == 2
    assert all("did not finish" in (tmp_path / name).read_text() for name in REPORTS[1::2])
    assert {path.read_text() for path in mine} == {"Notes on cudaemu"}


@pytest.mark.parametrize("fault", ['"failOn": 1}}', '"nonsense": 1}}', "oops"])
def test_a_bad_configuration_leaves_no_clean_report(launcher, bugs, tmp_path, fault):
    for command in ([launcher, "run", "true"], [bugs / "linked", "clean"]):
        for rest, status, verdict in (("}}", 0, "clean"), (fault, 2, "incomplete")):
            (tmp_path / "configure.json").write_text('{"report": {"files": ["out.json"], ' + rest)
            assert subprocess.run(command, cwd=tmp_path, check=False).returncode == status
            assert load(tmp_path / "out.json")["verdict"] == verdict


def test_a_failed_merge_leaves_no_clean_report_and_spares_its_inputs(cudaemu, tmp_path):
    cudaemu("run", *REPORTS, "true")
    assert cudaemu("report", "out.json", "absent.json", "--report=out.json", "--report", "out.xml").returncode == 2
    assert (load(tmp_path / "out.json")["verdict"], "absent.json" in (tmp_path / "out.xml").read_text()) == ("clean", True)


def test_emptying_the_temporary_folder_loses_nothing(script, tmp_path):
    (tmp_path / "tmp").mkdir()
    done = script(
        '"$0" race; find tmp -mindepth 1 -delete; "$0" overrun; true', env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    )
    assert (done.returncode, kinds(tmp_path)) == (66, ["out-of-bounds", "shared-race"])
    done = script('"$0" race; rm -r "$CUDAEMU_RUN_FOLDER"')
    assert (done.returncode, "where its findings were kept" in done.stderr) == (69, True)


@pytest.fixture
def sharing(bugs, tmp_path):
    """Runs a shell's text with no launcher, where `./linked` has a configuration that names one report."""
    (tmp_path / "configure.json").write_text('{"report": {"files": ["out.json"]}}')
    shutil.copy(bugs / "linked", tmp_path)

    def run(text):
        subprocess.run(["sh", "-c", text], cwd=tmp_path, check=False, timeout=120, start_new_session=True)
        report = load(tmp_path / "out.json")
        return kinds(tmp_path), report["launches"], report["incomplete"]

    return run


def test_linked_processes_of_one_run_share_a_report(sharing):
    assert sharing("./linked race; ./linked overrun; ./linked clean; true") == (["out-of-bounds", "shared-race"], 3, [])
    assert sharing("./linked collide & ./linked clean & ./linked clean & wait") == (["global-race"], 3, [])
    assert sharing("./linked clean") == ([], 1, [])


def test_linked_processes_that_overlap_share_a_report(sharing):
    text = "mkfifo up; ./linked race sync ready pause >up & read word <up; setsid ./linked clean; kill $!"
    assert sharing(text) == (["shared-race"], 2, ["the run did not finish"])


@pytest.mark.parametrize("change", ["touch -d tomorrow linked", "touch -d tomorrow configure.json", "rm out.json"])
def test_a_change_starts_a_new_run_within_a_script(sharing, change):
    assert sharing(f"./linked race; {change}; ./linked clean; true") == ([], 1, [])


def library(folder, name, text):
    subprocess.run(["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", folder / name], input=text, text=True, check=True)


def test_every_test_that_calls_a_closed_library_is_marked(cudaemu, tmp_path):
    text = """int cuGetExportTable(void**, void*), asked;
        int cutensorGetVersion() { return 12; }
        int cutensorPlan(double a, int b) { void* table; if (!asked++) cuGetExportTable(&table, 0); return a + b; }"""
    library(tmp_path, "libcutensor.so.2", text)
    (tmp_path / "test_mine.py").write_text("""if True:
        import ctypes
        tensors = ctypes.CDLL("./libcutensor.so.2")
        def plan(): print("gave", tensors.cutensorPlan(ctypes.c_double(3), 4))
        def test_first(): plan()
        def test_version(): assert tensors.cutensorGetVersion() == 12
        def test_second(): plan()
        def test_other(): pass""")
    done = cudaemu("run", sys.executable, "-m", "pytest", "-q")
    assert re.findall(r"FAILED test_mine.py::test_(\w+)", done.stdout) == ["first", "second"]
    assert done.stdout.count("gave 7") == 2
    subprocess.run(
        "cc -shared -xc /dev/null -L. -Wl,--no-as-needed -l:libcutensor.so.2 -o user.so".split(), cwd=tmp_path, check=True
    )
    assert "needs libcutensor" in cudaemu("doctor", "user.so").stdout


def test_a_library_that_would_crash_is_refused(cudaemu, tmp_path):
    names = ["cuptiGetVersion", "cuptiFinalize", "cuptiSubscribe"]
    library(tmp_path, "libcupti.so.13", " ".join(f"{name}() {{ abort(); }}" for name in names))

    def run(expression):
        done = cudaemu("run", sys.executable, "-c", f"import ctypes; it = ctypes.CDLL('./libcupti.so.13'); print({expression})")
        return done.returncode, done.stdout, "the program calls CUPTI" in done.stderr

    assert run("it.cuptiGetVersion(out := (ctypes.c_int * 32)()), out[0] > 0, it.cuptiFinalize(out)") == (0, "0 True 0\n", False)
    assert run("it.cuptiSubscribe() != 0") == (69, "True\n", True)


def test_a_source_path_that_is_not_utf8_keeps_its_bytes(cudaemu, launcher, tmp_path):
    name = os.fsdecode(b"caf\xe9.c")
    (tmp_path / name).write_text(
        'int cudaMalloc(), cudaFree();\nint main() { char* p; cudaMalloc(&p, 8L); cudaFree(p + 1); "\\xc3\\xa9"; }'
    )
    subprocess.run(["cc", "-w", "-g", name, launcher.resolve().parents[1] / "lib/libcudaemu.so"], cwd=tmp_path, check=True)
    assert cudaemu("run", *REPORTS, "./a.out").returncode == 66
    texts = {each: (tmp_path / each).read_text(encoding="utf-8") for each in REPORTS[1::2]}
    assert all("caf\\xe9.c" in texts[each] for each in ("out.html", "out.xml"))
    assert ElementTree.fromstring(texts["out.xml"]).find(".//testcase").get("file") == "caf\\xe9.c"
    [result] = json.loads(texts["out.sarif"])["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "caf%E9.c"
    assert json.loads(texts["out.json"])["sources"][f"{tmp_path}/caf\\xe9.c"]["2"].endswith('"\\xc3\\xa9"; }')
    cudaemu("report", "out.json", "--report", "again.json", "--report", "again.sarif", "--write-suppressions", "known.json")
    assert all((tmp_path / f"again.{each}").read_text() == texts[f"out.{each}"] for each in ("json", "sarif"))
    assert cudaemu("run", "--suppressions", "known.json", "./a.out").returncode == 0
