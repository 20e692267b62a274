"""How programs reach the emulator, and what a run leaves behind however it ends."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "programs/scenarios.cu"
RAN = "last 63, mode kept 1\n"


def line_of(tag):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith(f"// @{tag}"))


def lines_named(finding):
    frames = [frame for site in finding["sites"] for frame in site["stack"]]
    return {frame["line"] for frame in frames if frame.get("file", "").endswith(SOURCE.name)}


@pytest.fixture(scope="session")
def built(launcher, tmp_path_factory):
    """The scenarios, compiled once from a target that keeps no PTX and that nvcc may have dropped, and linked each way."""
    folder = tmp_path_factory.mktemp("my programs")

    def nvcc(*arguments):
        subprocess.run([launcher, "nvcc", *arguments], cwd=folder, check=True)

    nvcc("-gencode", "arch=compute_60,code=sm_60", "-c", SOURCE, "-o", "main.o", "-Xcompiler", "-fPIC")
    nvcc("main.o", "-o", "static")
    nvcc("main.o", "-o", "shared", "-cudart", "shared")
    nvcc("main.o", "-o", "linked", "-lcudaemu")
    nvcc("main.o", "-o", "libmain.so", "-shared")
    subprocess.run(["cc", "-o", "in-library", "-L.", "-lmain", "-Wl,-rpath,$ORIGIN"], cwd=folder, check=True)
    subprocess.run(["strip", "static", "-o", "stripped"], cwd=folder, check=True)
    return folder


@pytest.fixture
def scenario(cudaemu, built, tmp_path):
    def run(name, *options, **more):
        result = cudaemu("run", "--report", "report.json", *options, built / "static", name, **more)
        return result, json.loads((tmp_path / "report.json").read_text())

    return run


@pytest.mark.parametrize("way", ["static", "shared", "linked", "in-library"])
def test_each_way_of_linking_runs(cudaemu, built, way):
    result = cudaemu("run", built / way)
    assert (result.returncode, result.stdout, result.stderr) == (0, RAN, "cudaemu: 1 launch checked, no findings\n")


def test_a_linked_program_needs_no_launcher(built, tmp_path):
    (tmp_path / "configure.json").write_text('{"report": {"files": ["out.json"]}}')
    for name, status, verdict in [("clean", 0, "clean"), ("overrun", 66, "findings"), ("unsupported", 69, "incomplete")]:
        result = subprocess.run([built / "linked", name], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr == "") == (status, name == "clean")
        assert json.loads((tmp_path / "out.json").read_text())["verdict"] == verdict


def test_a_bad_configuration_stops_a_linked_program(built, tmp_path):
    (tmp_path / "configure.json").write_text('{"report": 1}')
    result = subprocess.run([built / "linked"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (2, "")


def test_a_stripped_runtime_is_incomplete(cudaemu, built):
    result = cudaemu("run", built / "stripped")
    assert result.returncode == 69
    assert "-cudart shared" in result.stderr


def test_the_doctor(cudaemu, built):
    assert cudaemu("doctor").returncode == 0
    for name, status, text in [("static", 0, "PTX for 3 kernels"), ("stripped", 69, "-cudart shared")]:
        result = cudaemu("doctor", built / name)
        assert (result.returncode, text in result.stdout) == (status, True)
    assert cudaemu("doctor", SOURCE).returncode == 2


@pytest.mark.parametrize("flag", ["-rdc=false", "-rdc=true", "-G"])
def test_what_is_static_keeps_its_own_name(cudaemu, tmp_path, flag):
    (tmp_path / "9-own.cu").write_text("""
        static __device__ int table[4];
        namespace my_INTERNAL_ { template <class T> static __device__ __noinline__ void put(T at) { table[at] = 1; } }
        static __global__ void fill(int at) { my_INTERNAL_::put(at); }
        int main() { cudaMemcpyToSymbol(table, "abc", 4); fill<<<1, 1>>>(4); cudaDeviceSynchronize(); }""")
    assert cudaemu("nvcc", "-arch=sm_90", flag, "9-own.cu").returncode == 0
    done = cudaemu("run", "--check-kernels", "^fill", "--report", "out.json", "./a.out")
    [finding] = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert finding["kernel"] == "fill(int)"
    assert [frame["function"] for frame in finding["sites"][0]["stack"]] == ["my_INTERNAL_::put<int>", "fill"]
    assert "variable table" in done.stderr


def test_a_build_keeps_ptx_only_when_wrapped(cudaemu, tmp_path):
    (tmp_path / "old.cu").write_text("__global__ void k() {}\nint main() { k<<<1, 1>>>(); SYNC(); }")
    command = [shutil.which("nvcc"), "old.cu", "-gencode", "arch=compute_90,code=sm_90"]
    subprocess.run([*command, "-DSYNC=cudaDeviceSynchronize"], cwd=tmp_path, check=True)
    result = cudaemu("run", "./a.out")
    assert result.returncode == 69
    assert "-arch=sm_90" in result.stderr
    assert cudaemu("doctor", "a.out").returncode == 69
    subprocess.run([*command, "-DSYNC=cudaDeviceSynchronize", "-lineinfo"], cwd=tmp_path, check=True)
    assert cudaemu("run", "--require-launch", "./a.out").returncode == 0  # From the PTX in the cubin.
    assert cudaemu("build", "--", *command, "-DSYNC=cudaThreadSynchronize").returncode == 0
    assert cudaemu("run", "--require-launch", "./a.out").returncode == 0


def test_the_launcher_may_live_under_a_space(launcher, built, tmp_path):
    home = tmp_path / "my tools"
    (home / "bin").mkdir(parents=True)
    shutil.copy(launcher, home / "bin")
    (home / "lib").symlink_to(launcher.resolve().parents[1] / "lib")
    assert subprocess.check_output([home / "bin/cudaemu", "run", built / "static"], text=True) == RAN


def test_the_programs_own_status_comes_first(scenario):
    assert scenario("fail")[0].returncode == 3
    assert scenario("overrun", "--error-exitcode", "9")[0].returncode == 9
    assert scenario("unsupported", "--incomplete-exitcode", "8")[0].returncode == 8


def test_childrens_findings_are_merged(cudaemu, built):
    result = cudaemu("run", "sh", "-c", '"$0" overrun; "$0" overrun; true', built / "static")
    assert result.returncode == 66
    assert result.stderr.endswith("cudaemu: 2 launches checked, 1 finding\n")


def test_a_crash_loses_no_finding(scenario):
    result, report = scenario("crash")
    assert result.returncode == 128 + signal.SIGABRT
    assert line_of("store") in lines_named(report["findings"][0])
    assert "signal 6" in report["incomplete"][0]


def test_a_signal_reaches_the_program(launcher, built, tmp_path):
    command = [launcher, "run", "--report", tmp_path / "report.json", built / "static", "hang"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == RAN
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "incomplete"


def test_a_missing_program(cudaemu):
    result = cudaemu("run", "./absent")
    assert result.returncode == 127
    assert "./absent" in result.stderr


def test_a_child_forked_after_the_start_has_no_cuda(scenario):
    result, report = scenario("fork")
    assert (result.stdout, report["verdict"]) == (RAN + "cudaErrorInitializationError\n", "clean")


def test_exit_does_not_wait_for_a_kernel_that_waits_for_the_host(scenario):
    assert scenario("spin")[0].returncode in (66, 69)


def test_a_host_read_of_device_memory_is_explained(scenario):
    result, report = scenario("host-read")
    assert result.returncode == 128 + signal.SIGSEGV
    [finding] = report["findings"]
    assert finding["kind"] == "invalid-address"
    assert lines_named(finding) == {line_of("host-read"), line_of("allocation")}


def test_api_misuse(scenario):
    result, report = scenario("misuse")
    errors = "Success InvalidValue InvalidValue Success Success InvalidValue InvalidValue InvalidResourceHandle"
    assert result.stdout.replace("cudaError", "").replace("cuda", "").split()[5:13] == errors.split()
    assert {finding["kind"] for finding in report["findings"]} == {"api-misuse"}
    tags = ["small-buffer", "wild", "overlap", "direction", "too-long", "stale", "unchecked"]
    assert [max(lines_named(finding)) for finding in report["findings"]] == [line_of(tag) for tag in tags]


@pytest.mark.parametrize(("name", "kind", "tag"), [("bad-free", "invalid-free", "bad-free"), ("leak", "leak", "allocation")])
def test_host_findings_follow_their_checks(scenario, name, kind, tag):
    [finding] = scenario(name, "--checks", "default,leak")[1]["findings"]
    assert finding["kind"] == kind
    assert line_of(tag) in lines_named(finding)
    assert scenario(name, "--checks", "api")[1]["verdict"] == "clean"


def test_devices(scenario):
    def described(*options, **environment):
        return scenario("device", *options, env=os.environ | environment)[0].stdout.removeprefix(RAN).strip()

    assert described() == "1 x NVIDIA H100 80GB HBM3 (cudaemu), sm_90, 132 SMs, 81079 MB"
    small = ["--set", "executive.memoryMegabytes=64", "--set", "executive.deviceCount=4"]
    assert described("--device", "t4", *small, CUDA_VISIBLE_DEVICES="3,1") == "2 x Tesla T4 (cudaemu), sm_75, 40 SMs, 64 MB"
    assert ", sm_80, 7 SMs" in described("--device", "a100", "--set", "executive.multiprocessors=7")
    assert ", sm_89, 128 SMs" in described("--device", "rtx4090")
    assert described(CUDA_VISIBLE_DEVICES="") == "cudaErrorNoDevice"


@pytest.mark.parametrize(
    ("how", "status", "said"),
    [
        ("blocking", 0, "no findings"),
        ("waits", 0, "no findings"),
        ("alias", 66, "global-memory race in shift()"),
        ("early-stream", 66, "race between"),
        ("late-stream", 69, "may race with shift()"),
    ],
)
def test_an_input_is_watched_where_it_can_race(cudaemu, built, how, status, said):
    done = cudaemu("run", built / "static", "input", how)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr
