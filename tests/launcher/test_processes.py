"""Test frameworks, MPI, shared cores, the terminal, and runs that are cut short."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

INCLUDE = Path(__file__).resolve().parents[2] / "include"
REPORTS = [word for extension in ("json", "sarif", "html", "xml") for word in ("--report", f"out.{extension}")]
PLANTED = {17: "race", 250: "wild", 499: "overrun"}


def load(path):
    return json.loads(path.read_text())


def hit_by(folder):
    return {each["kind"]: [witness.get("test") for witness in each["seenBy"]] for each in load(folder / "out.json")["findings"]}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def build(folder, bugs, text, *libraries):
    (folder / "suite.cpp").write_text('extern "C" void step(const char*);\n' + text)
    flags = [f"-I{INCLUDE}", f"-L{bugs}", "-lbugs", f"-Wl,-rpath,{bugs}", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["c++", "suite.cpp", "-o", "suite", *libraries, *flags], cwd=folder, check=True)
    return folder / "suite"


@pytest.fixture(scope="module")
def google_suite(bugs, tmp_path_factory):
    """A buggy case launches and returns at once, so its finding comes after its body has ended."""
    steps = ", ".join(f'"{PLANTED.get(n, "clean")}"' for n in range(500))
    text = f"""#include <cudaemu/gtest.h>
        const char* const kSteps[] = {{{steps}}};
        struct Kernels : testing::TestWithParam<int> {{}};
        TEST_P(Kernels, Run) {{
          step(kSteps[GetParam()]);
          if (std::string(kSteps[GetParam()]) == "clean") step("sync");
        }}
        INSTANTIATE_TEST_SUITE_P(All, Kernels, testing::Range(0, 500));"""
    return build(tmp_path_factory.mktemp("gtest"), bugs, text, "-lgtest_main", "-lgtest")


GUILTY = {
    "shared-race": ["All/Kernels.Run/17"],
    "invalid-address": ["All/Kernels.Run/250"],
    "out-of-bounds": ["All/Kernels.Run/499"],
}


def test_three_of_500_fail_in_one_binary(cudaemu, google_suite, tmp_path):
    done = cudaemu("run", *REPORTS, google_suite, "--gtest_output=json:results.json")
    cases = load(tmp_path / "results.json")["testsuites"][0]["testsuite"]
    failed = {case["name"]: case["failures"][0]["failure"] for case in cases if "failures" in case}
    assert (done.returncode, len(cases), list(failed)) == (1, 500, ["Run/17", "Run/250", "Run/499"])
    assert "shared-memory race" in failed["Run/17"]
    assert hit_by(tmp_path) == GUILTY


def test_three_of_500_fail_under_ctest(cudaemu, google_suite, tmp_path):
    lines = [f'add_test(case{n} "{google_suite}" --gtest_filter=All/Kernels.Run/{n})\n' for n in range(500)]
    (tmp_path / "CTestTestfile.cmake").write_text("".join(lines))
    done = cudaemu("run", *REPORTS, "ctest", "-j4", timeout=600)
    assert sorted(map(int, re.findall(r"- case(\d+) \(Failed\)", done.stdout))) == list(PLANTED)
    assert hit_by(tmp_path) == GUILTY
    assert "hit by test All/Kernels.Run/17" in done.stderr
    assert done.stderr.endswith("cudaemu: 500 launches checked, 3 findings\n")


def test_the_listener_does_nothing_without_cudaemu(google_suite):
    assert subprocess.run([google_suite, "--gtest_filter=*/17"], check=False).returncode == 0


def test_catch2(cudaemu, bugs, tmp_path):
    text = """#include <cudaemu/catch2.h>
        TEST_CASE("first") { step("race"); }
        TEST_CASE("sections") { SECTION("good") { step("clean"); } SECTION("bad") { step("race"); } }
        TEST_CASE("good") { step("clean"); }
        TEST_CASE("unsupported") { step("unsupported"); }
        TEST_CASE("unchecked") { step("refused"); }
        TEST_CASE("last") { step("clean"); }"""
    is_third = subprocess.run(["pkg-config", "--atleast-version=3", "catch2"], check=False).returncode == 0
    suite = build(tmp_path, bugs, text, *(["-lCatch2Main", "-lCatch2"] if is_third else ["-lCatch2WithMain"]))
    done = cudaemu("run", *REPORTS, suite, "--reporter", "xml", "--order", "decl")
    cases = ElementTree.fromstring(done.stdout).iter("TestCase")
    failed = [case.get("name") for case in cases if case.find("OverallResult").get("success") == "false"]
    assert failed == ["first", "sections", "unsupported", "unchecked"]
    assert hit_by(tmp_path) == {"shared-race": ["first", "sections"], "api-misuse": ["unchecked"]}
    cases = ElementTree.fromstring(cudaemu("run", suite, "--reporter", "junit", "--order", "decl").stdout).iter("testcase")
    assert [case.get("name") for case in cases if case.find("failure") is not None] == failed
    assert 0 < cudaemu("run", suite, "--abort").returncode < 128


def test_pytest(cudaemu, bugs, tmp_path):
    (tmp_path / "test_mine.py").write_text(f"""if True:
        import ctypes, pytest, subprocess
        step = ctypes.CDLL({str(bugs / "libbugs.so")!r}).step
        def test_racy(): step(b"race")
        def test_good(): step(b"clean")
        def test_racy_again(): step(b"race")
        def test_child(): subprocess.run([{str(bugs / "bugs")!r}, "overrun"])
        def test_good_child(): subprocess.run([{str(bugs / "bugs")!r}, "clean"])
        @pytest.mark.xfail
        def test_expected_to_fail(): step(b"collide"); assert False""")
    done = cudaemu("run", *REPORTS, sys.executable, "-u", "-X", "utf8", "-m", "pytest", "-q")
    assert re.findall(r"FAILED test_mine.py::test_(\w+)", done.stdout) == ["racy", "racy_again", "child", "expected_to_fail"]
    assert len(re.findall("^cudaemu: .*out-of-bounds", done.stdout, re.MULTILINE)) == 1
    assert "Captured stderr" not in done.stdout
    assert hit_by(tmp_path)["shared-race"] == ["test_mine.py::test_racy", "test_mine.py::test_racy_again"]
    assert hit_by(tmp_path)["out-of-bounds"] == ["test_mine.py::test_child"]


MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated", "-n", "3"]


def test_mpirun(cudaemu, bugs, tmp_path):
    # A rank that fails would have mpirun end the others.
    done = cudaemu("run", *REPORTS, *MPIRUN, "sh", "-c", '"$0" race; true', bugs / "bugs")
    [finding] = load(tmp_path / "out.json")["findings"]
    assert (done.returncode, [witness["rank"] for witness in finding["seenBy"]]) == (66, [0, 1, 2])
    assert "rank 2 of bugs race" in done.stderr


def test_a_launcher_for_each_rank(cudaemu, launcher, bugs, tmp_path):
    command = [*MPIRUN, launcher, "run", "--error-exitcode", "0", "--report", "rank%r.json", bugs / "bugs", "race"]
    subprocess.run(command, cwd=tmp_path, check=True)
    done = cudaemu("report", "rank0.json", "rank1.json", "rank2.json", "--report", "out.json")
    assert (done.returncode, done.stderr) == (66, "cudaemu: 3 launches checked, 1 finding\n")


def test_a_launcher_within_another_inherits_and_reports(cudaemu, launcher, bugs, tmp_path):
    inner = [launcher, "run", "--report", "inner.json", bugs / "bugs", "race"]
    done = cudaemu("run", "--checks", "default,leak", *REPORTS, "sh", "-c", '"$@"; true', "sh", *inner)
    assert (done.returncode, list(hit_by(tmp_path))) == (66, ["shared-race", "leak"])
    assert load(tmp_path / "out.json")["findings"] == load(tmp_path / "inner.json")["findings"]


def test_workers_follow_affinity_and_share_the_cores(cudaemu, bugs):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip("there is one core")

    def workers(allowed, *command):
        return int(cudaemu("run", *command, preexec_fn=lambda: os.sched_setaffinity(0, allowed)).stdout)

    alone = [bugs / "bugs", "wide", "threads"]
    assert (workers(cores, *alone), workers(cores[:1], *alone), workers(cores[:1], "--threads", "3", *alone)) == (2, 1, 3)
    script = 'mkfifo up; "$0" clean ready trickle >up & read word <up; "$0" wide threads; kill $!'
    assert workers(cores, "sh", "-c", script, bugs / "bugs") == 1


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("victim", "how"),
    [("program", signal.SIGKILL), ("group", signal.SIGINT), ("launcher", signal.SIGTERM), ("launcher", signal.SIGKILL)],
)
def test_findings_of_a_running_launch_outlive_a_signal(launcher, bugs, tmp_path, victim, how):
    script = """sh -c 'echo $$ "$CUDAEMU_RUN_FOLDER"; exec "$0" race linger-overrun pause' "$0"; kill -9 $$"""
    command = [launcher, "run", *REPORTS, "sh", "-c", script, bugs / "bugs"]
    options = {"text": True, "stdout": subprocess.PIPE, "start_new_session": True}
    # A shell's background job ignores interrupts, and so would the program.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=tmp_path, **options) as run:
        number, folder = run.stdout.readline().strip().split(maxsplit=1)
        program = int(number)
        try:
            until(lambda: "out-of-bounds" in (tmp_path / "out.xml").read_text())
        finally:
            os.kill({"program": program, "group": -run.pid, "launcher": run.pid}[victim], how)
    until(lambda: not is_alive(program))
    for name in REPORTS[1::2]:
        assert all(text in (tmp_path / name).read_text() for text in ("shared-race", "out-of-bounds", "did not finish"))
    assert (victim, how) == ("launcher", signal.SIGKILL) or not Path(folder).exists()
    shutil.rmtree(folder, ignore_errors=True)


def test_a_linked_crash_loses_nothing(bugs, tmp_path):
    (tmp_path / "configure.json").write_text(json.dumps({"report": {"files": REPORTS[1::2]}}))
    assert subprocess.run([bugs / "linked", "race", "sync", "abort"], cwd=tmp_path, check=False).returncode == -signal.SIGABRT
    for name in REPORTS[1::2]:
        assert all(text in (tmp_path / name).read_text() for text in ("shared-race", "did not finish"))


@pytest.fixture
def linked(launcher, tmp_path):
    """Builds `a.out` from the body of a `main` in C, and writes its configuration. Gives a function that runs it."""

    def make(body, **report):
        start = "#include <stdlib.h>\nint cudaMalloc(char**, long), cudaFree(char*); int main() { char* p;\n"
        (tmp_path / "main.c").write_text(start + body + "}")
        (tmp_path / "configure.json").write_text(json.dumps({"report": report}))
        folder = launcher.resolve().parents[1] / "lib"
        subprocess.run(["cc", "-g", "main.c", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lcudaemu"], cwd=tmp_path, check=True)
        return lambda: subprocess.run(["./a.out"], cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)

    return make


def bad_frees(count):
    return "cudaMalloc(&p, 8);\n" + "cudaFree(p + 1);\n" * count


def test_a_crash_after_many_findings_loses_none(cudaemu, linked, tmp_path):
    linked(bad_frees(400) + "abort();")
    cudaemu("run", "--report", "out.json", "./a.out")
    assert [finding["count"] for finding in load(tmp_path / "out.json")["findings"]] == [1] * 400


def test_a_linked_program_keeps_findings_up_to_the_limit(cudaemu, linked, tmp_path):
    assert linked(bad_frees(1001), files=["out.json"])().returncode == 66
    report = load(tmp_path / "out.json")
    assert (len(report["findings"]), "more than 1000" in report["incomplete"][0]) == (1000, True)
    cudaemu("report", "out.json", "--write-suppressions", "known.json")
    assert cudaemu("report", "out.json", "--suppressions", "known.json").returncode == 69
    linked(bad_frees(50) + "abort();", files=["out.json"])()
    assert len(load(tmp_path / "out.json")["findings"]) == 50


def test_a_status_that_wraps_to_zero_hides_no_finding(linked):
    assert linked(bad_frees(1) + "return 256;")().returncode == 66


@pytest.mark.skipif("san.so" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer's _exit comes before ours")
@pytest.mark.parametrize("how", ["_exit", "_Exit", "quick_exit"])
def test_an_exit_that_skips_the_handlers_hides_nothing(bugs, tmp_path, how):
    def status(*steps):
        return subprocess.run([bugs / "linked", *steps, how], cwd=tmp_path, check=False).returncode

    assert [status(step) for step in ("ready", "clean", "race", "unsupported")] == [0, 0, 66, 69]
    assert how != "_exit" or status("linger") == 69


def test_a_thread_that_is_cancelled_within_a_call_ends_after_it(linked):
    start = "long pthread_self(); int pthread_cancel(long), pthread_setcancelstate(int, int*); pthread_cancel(pthread_self());"
    done = linked(start + bad_frees(1) + "pthread_setcancelstate(1, 0);")()
    assert (done.returncode, "cudaFree" in done.stderr) == (66, True)


def test_products_that_are_queued_at_exit_end_before_openblas_does(linked):
    done = linked("""int cublasCreate_v2(), cublasSgemm_v2(), cudaMemset(); void* handle; float one = 1;
        cublasCreate_v2(&handle); cudaMalloc(&p, 8 << 20); cudaMemset(p, 0, 8L << 20);
        for (int n = 0; n < 6; ++n)
          cublasSgemm_v2(handle, 0, 0, 700, 700, 700, &one, p, 700, p, 700, &one, p + (4 << 20), 700);""")()
    assert (done.returncode, done.stderr) == (0, "")


def test_a_linked_program_that_never_calls_cuda_misses_a_required_launch(linked, tmp_path):
    body = 'if (getenv("UNSET")) cudaFree(0);'
    assert linked(body)().returncode == 0
    assert linked(body, requireLaunch=True, files=["out.json"])().returncode == 69
    assert load(tmp_path / "out.json")["verdict"] == "incomplete"


def test_a_report_that_cannot_be_saved_is_no_pass(cudaemu, linked, tmp_path):
    done = linked('cudaMalloc(&p, 8); return system("rm -r made; touch made");', files=["made/out.json"])()
    assert (done.returncode, "cannot write" in done.stderr) == (69, True)
    linked(bad_frees(1))
    done = cudaemu("run", "sh", "-c", "CUDAEMU_RUN_FOLDER=made ./a.out; true")
    assert (done.returncode, "or save its report, in " in done.stderr) == (69, True), done.stderr


def test_a_child_in_which_cudaemu_cannot_start_is_no_pass(cudaemu, bugs, tmp_path):
    (tmp_path / "known.json").write_text('{"suppressions": []}')
    done = cudaemu("run", "--suppressions", "known.json", "sh", "-c", 'rm known.json; "$0" race; true', bugs / "bugs")
    assert (done.returncode, "could not start" in done.stderr) == (69, True), done.stderr


def test_a_child_that_dies_within_a_launch_is_no_pass(cudaemu, bugs, tmp_path):
    def run(steps, *options):
        return cudaemu("run", *options, "sh", "-c", f'"$0" {steps}; "$0" clean', bugs / "bugs")

    done = run("linger abort")
    assert (done.returncode, "ended in the middle of a launch" in done.stderr) == (69, True), done.stderr
    assert run("clean sync abort").returncode == 0  # As a death test does.
    (tmp_path / "known.json").write_text('{"suppressions": [{"kind": "incomplete", "message": "*linger abort*"}]}')
    assert run("linger abort", "--suppressions", "known.json").returncode == 0


def test_a_static_program_is_no_pass(cudaemu, tmp_path):
    (tmp_path / "main.c").write_text('__attribute__((section(".nv_fatbin"))) const char code[16] = {1}; int main() { return 3; }')
    subprocess.run(["cc", "-static", "main.c"], cwd=tmp_path, check=True)
    done = cudaemu("run", "./a.out")
    assert (done.returncode, "without -static" in done.stderr) == (69, True)


def test_a_process_left_running_makes_the_run_incomplete(cudaemu, bugs):
    done = cudaemu("run", "sh", "-c", 'mkfifo up; "$0" clean ready pause >up 2>&1 & read word <up; echo $!', bugs / "bugs")
    os.kill(int(done.stdout), signal.SIGKILL)
    assert (done.returncode, "before 1 CUDA process" in done.stderr) == (69, True)


def test_a_program_started_in_the_background_is_waited_for(cudaemu, bugs):
    done = cudaemu("run", "sh", "-c", '(sleep 0.1; "$0" race) >log 2>&1 &', bugs / "bugs")
    assert done.returncode in (66, 69)  # On a slow machine it outlasts the wait.


def test_only_the_programs_own_leftovers_draw_a_note(cudaemu, launcher, tmp_path):
    done = cudaemu("run", "sh", "-c", "sleep 600 >log 2>&1 & echo $!")
    os.kill(int(done.stdout), signal.SIGKILL)
    assert (done.returncode, "left 1 process running" in done.stderr) == (0, True)
    script = 'sleep 600 >log 2>&1 & echo $!; exec "$0" run true'
    done = subprocess.run(["sh", "-c", script, launcher], cwd=tmp_path, capture_output=True, text=True, check=True)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert "note" not in done.stderr


def test_a_path_that_is_not_utf8_reaches_the_program(launcher, bugs, tmp_path):
    folder = tmp_path / os.fsdecode("café".encode("latin-1"))
    folder.mkdir()
    (folder / "known.json").write_text('{"suppressions": [{"kind": "shared-race"}]}')
    subprocess.run([launcher, "run", "--suppressions", "known.json", bugs / "bugs", "race"], cwd=folder, check=True)


def watch(command, folder, wanted=None, *, terminal=True, **environment):
    """What a command writes on stderr. It is ended once it has written `wanted`."""
    reader, writer = pty.openpty() if terminal else os.pipe()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "FORCE_COLOR": ""} | environment
    text = ""
    with subprocess.Popen(command, cwd=folder, stderr=writer, env=environment) as run:
        os.close(writer)
        try:
            while select.select([reader], [], [], 120)[0] and (piece := os.read(reader, 4096)):
                text += piece.decode(errors="replace")
                if wanted and re.search(wanted, text):
                    run.terminate()
        except OSError:  # So a terminal ends.
            pass
        os.close(reader)
        run.terminate()
    return text


def test_colour(launcher, bugs, tmp_path):
    command = [launcher, "run", "--quiet", bugs / "bugs", "race"]
    coloured, plain = watch(command, tmp_path), watch(command, tmp_path, NO_COLOR="1")
    assert "\x1b[1;31mshared-memory race" in coloured
    assert re.sub("\x1b.*?m", "", coloured) == plain
    assert "\x1b" not in watch(command, tmp_path, terminal=False) + watch(command, tmp_path, TERM="dumb")
    assert "\x1b" in watch(command, tmp_path, terminal=False, FORCE_COLOR="1")


def test_progress(launcher, bugs, tmp_path):
    (tmp_path / "configure.json").write_text('{"report": {"progressAfter": 0.2}}')
    one_long = r"cudaemu: \d+ s, 0 launches; linger\(\) for \d+ s"
    for command in ([launcher, "run", bugs / "bugs"], [bugs / "linked"]):
        assert re.search("\x1b\\[K.*" + one_long, watch([*command, "linger", "pause"], tmp_path, one_long))
    many_short = r"^cudaemu: \d+ s, \d+ launches, 1 finding.*\n"
    log = watch([launcher, "run", bugs / "bugs", "race", "trickle"], tmp_path, "(?m)" + many_short, terminal=False)
    assert re.search(many_short, log, re.MULTILINE)
    assert "\x1b" not in log
