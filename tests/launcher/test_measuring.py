"""Traces, profiles and plugins, from the command line. They share one program, which is compiled once."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import trace_reader
from trace_reader import lanes

HERE = Path(__file__).parent
SOURCE = HERE / "programs/measured.cu"
STORE_LINE = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if line.endswith("// @store"))
KEYS = {"macsim": "trace.x86Trace", "macsim-nvbit": "trace.macsimNvbitTrace", "accelsim": "trace.accelSimTrace"}
each_format = pytest.mark.parametrize("form", KEYS)


@pytest.fixture(scope="session")
def program(launcher, tmp_path_factory):
    path = tmp_path_factory.mktemp("measured") / "measured"
    subprocess.run([launcher, "nvcc", "-arch=compute_90", SOURCE, "-o", path, "-lcudaemu"], check=True)
    return path


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def bases(result):
    return [int(word, 16) for word in result.stdout.split()[:2]]


def settings(key, **values):
    return [word for name, value in values.items() for word in ("--set", f"{key}.{name}={value}")]


@pytest.fixture
def trace(cudaemu, program, tmp_path):
    """Gives the run, the manifest and the launches, after holding these to each other and to the simulators' rules."""

    def run(form, *arguments, options=(), status=0, **more):
        result = cudaemu("run", "--trace", form, *options, program, *arguments, **more)
        assert result.returncode == status, result.stderr
        manifest, launches = manifest_of(tmp_path / "traces"), trace_reader.read(tmp_path / "traces")
        for entry, warps in zip(manifest["launches"], launches, strict=True):
            records = [record for each in warps.values() for record in each]
            assert entry["instructions"] == len(records)
            assert entry["threadInstructions"] == sum(record.mask.bit_count() for record in records)
            for (block, warp), own in warps.items():
                exited = sorted(lane for record in own if record.opcode == "EXIT" for lane in lanes(record.mask))
                assert own[-1].opcode == "EXIT" and exited == list(range(min(32, entry["block"][0] - 32 * warp)))
                barriers = [[record.opcode for record in each].count("BAR") for each in (own, warps[block, 0])]
                assert form == "accelsim" or barriers[0] == barriers[1]
        assert manifest["instructions"] == sum(entry["instructions"] for entry in manifest["launches"])
        checked = cudaemu("trace", "traces")
        assert checked.returncode == 0 and "the files agree with the manifest" in checked.stdout, checked.stdout
        return result, manifest, launches

    return run


@each_format
def test_addresses_and_masks(trace, form):
    result, manifest, [warps] = trace(form, "one")
    source, target = bases(result)
    assert list(warps) == [(block, warp) for block in range(3) for warp in range(2)]
    assert manifest["format"] == form and manifest["command"][1:] == ["one"] and manifest["finished"]
    for (block, warp), records in warps.items():
        live = 0xFFFFFFFF if warp == 0 else 0xF
        odd = live & 0xAAAAAAAA
        seen = [record for record in records if record.size or record.opcode == "BAR"]
        assert [(r.opcode, r.mask) for r in seen] == [("LDG", live), ("STS", live), ("BAR", live), ("LDS", odd), ("STG", odd)]
        load, put, _, get, store = seen
        loaded = {lane: source + 4 * (1024 * block + 3 * (32 * warp + lane)) for lane in lanes(live)}
        stored = {lane: target + 4 * (64 * block + 32 * warp + lane) for lane in lanes(odd)}
        if form == "macsim-nvbit":
            for record, wanted in (load, loaded), (store, stored):
                assert record.addresses == sorted({address // 128 * 128 for address in wanted.values()})
        else:
            tile = warps[0, 0][[record.opcode for record in warps[0, 0]].index("STS")].addresses[0]
            assert (load.addresses, store.addresses, load.size) == (loaded, stored, 4)
            assert put.addresses == {lane: tile + 4 * (32 * warp + lane) for lane in lanes(live)}
            assert get.addresses == {lane: tile + 4 * (35 - 32 * warp - lane) for lane in lanes(odd)}
        if form != "accelsim":
            branch = [record for record in records if record.opcode == "BRA"][-1]
            assert (branch.mask, branch.taken) == (live, live & ~odd)
            assert branch.target == branch.reconvergence == records[-1].pc


@each_format
def test_every_kind_of_instruction(trace, form):
    result, _, [_, warps] = trace(form, "variety")
    source, target = bases(result)
    assert "sum 1\n" in result.stdout
    records = warps[0, 0]
    opcodes = [record.opcode for record in records]
    assert {"CALL", "RET", "TEX", "LDC", "STL", "ATOMG", "SHFL"} <= set(opcodes)
    assert form == "macsim" or {"LDSM", "HMMA"} <= set(opcodes)
    # One generic load reaches three spaces.
    parts = [record for record in records[opcodes.index("CALL") : opcodes.index("RET")] if record.size]
    assert [(part.opcode, part.mask) for part in parts] == [("LDS", 0xFF), ("LDL", 0xFF00), ("LDG", 0xFFFF0000)]
    assert len({part.pc for part in parts}) == (1 if form == "accelsim" else 3)
    if form != "macsim-nvbit":
        copies = [r.addresses for r in records if r.size == 16 and r.opcode in ("LDG", "LDGSTS")]
        assert copies == [{lane: target + start + 16 * lane for lane in range(32)} for start in (4096, 4608, 0)]
        assert records[opcodes.index("TEX")].addresses == {lane: source + 4 * lane for lane in range(32)}


def test_a_texture_lookup_is_one_record_however_its_lanes_are_served(trace):
    result, _, [_, warps] = trace("accelsim", "sample")
    source = bases(result)[0]
    assert [record.addresses for record in warps[0, 0] if record.opcode == "TEX"] == [
        {lane: source + 512 + 4 * max(lane - 2, 0) for lane in range(32)},
        {lane: source + 4 * lane for lane in range(32)},
    ]


@each_format
def test_long_warps_repeat_exactly(trace, form, tmp_path):
    options = ("--threads", "1", "--seed", "5")
    result, _, [_, warps] = trace(form, "spin", "2", "4000", options=options)
    assert list(warps) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    loads = [record.addresses for record in warps[1, 1] if record.opcode == "LDG"]
    assert len(loads) == 4000
    total = 32
    for addresses in loads:
        wanted = bases(result)[0] + total % 4096 * 16
        assert addresses[0] == (wanted // 128 * 128 if form == "macsim-nvbit" else wanted)
        total = total * 3 + total % 4096 * 4
    first = contents((tmp_path / "traces").rename(tmp_path / "first"))
    subprocess.run(result.args, cwd=tmp_path, capture_output=True, check=True)
    assert contents(tmp_path / "traces") == first


@each_format
def test_blocks_of_several_workers_are_in_order(trace, form):
    _, _, [_, warps] = trace(form, "spin", "300", "1", options=("--threads", "4"))
    assert list(warps) == [(block, warp) for block in range(300) for warp in range(2)]


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ([], [1, 2, 3]),
        (settings("trace.x86Trace", kernels="^pat"), [1, 3]),
        (settings("trace.x86Trace", kernels="^pat", firstLaunch=2), [3]),
        (settings("trace.x86Trace", lastLaunch=2), [1, 2]),
        (settings("trace", waitForProfilerStart="true"), [3]),
    ],
)
def test_choice_of_launches(trace, options, numbers):
    _, manifest, _ = trace("macsim", "several", options=options)
    assert [launch["number"] for launch in manifest["launches"]] == numbers
    assert sum(manifest["skippedLaunches"].values()) == 4 - len(numbers)


@each_format
@pytest.mark.parametrize("checks", ["none", "default"])
def test_cap_on_blocks(trace, form, checks):
    options = [*settings(KEYS[form], maxBlocks=5), "--checks", checks, "--profile", "--threads", "3"]
    result, manifest, [_, warps] = trace(form, "count", "5000", options=options)
    assert result.stdout.endswith("\n5000\n") and "5000 atomics" in result.stderr
    assert list(warps) == [(block, 0) for block in range(5)]
    assert [launch.get("cut") for launch in manifest["launches"]] == [None, "maxBlocks"]


@each_format
def test_cap_on_instructions(trace, form):
    _, manifest, [_, warps] = trace(form, "spin", "50", "1000", options=settings(KEYS[form], maxInstructions=500))
    assert manifest["launches"][1]["cut"] == "maxInstructions"
    assert manifest["launches"][1]["instructions"] == 500 + len(warps)


def test_a_fault_keeps_what_ran(trace):
    _, manifest, [_, warps] = trace("accelsim", "trap", options=("--threads", "1"), status=66)
    assert manifest["launches"][1]["cut"] == "fault" and list(warps) == [(0, 0), (1, 0)]


def test_library_calls_are_named(trace):
    result, manifest, _ = trace("accelsim", "library")
    assert manifest["libraryCalls"] == {"cublasSscal_v2": 2} and result.stderr.count("cublasSscal_v2 runs as host") == 1


def test_macsims_limit_on_blocks(cudaemu, program, tmp_path):
    result = cudaemu("run", "--trace", "macsim-nvbit", program, "count", "65540")
    assert result.returncode == 69 and result.stdout.endswith("\n65540\n")
    assert "only the first 65536 of its 65540 blocks" in result.stderr
    launch = manifest_of(tmp_path / "traces")["launches"][1]
    assert (launch["blocks"], launch["cut"]) == (65536, "formatLimit")
    shutil.rmtree(tmp_path / "traces")


@each_format
def test_a_crash_keeps_finished_launches(trace, form):
    _, manifest, launches = trace(form, "kill", status=137)
    assert len(launches) == 1 and not manifest["finished"]


@each_format
def test_a_launch_during_exit_is_traced(trace, form):
    _, manifest, _ = trace(form, "late", env=os.environ | {"MALLOC_PERTURB_": "165"})
    assert [launch["blocks"] for launch in manifest["launches"]] == [3, 1, 2]


@each_format
def test_no_room(trace, form, tmp_path):
    result, manifest, launches = trace(form, "spin", "8", "5000", options=("--", "prlimit", "--fsize=12000"), status=69)
    assert len(launches) == 1 and "lacks launch 2, of spin()" in manifest["failure"]
    assert manifest["failure"] in result.stderr and not list((tmp_path / "traces").glob("kernel-2*"))


def test_runs_and_children_never_mix(cudaemu, program, tmp_path):
    folder = tmp_path / "my traces"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    options = ("run", "--trace", "accelsim", "--trace-dir", "my traces")
    assert cudaemu(*options, program, "one").returncode == 0
    before = contents(folder)
    result = cudaemu(*options, "sh", "-c", 'cd /; "$0" several & "$0" several; wait', program)
    assert result.returncode == 0 and "holds another trace" in result.stderr
    assert before.items() <= contents(folder).items() and before[Path("notes.txt")] == b"mine"
    assert [len(trace_reader.read(folder / name)) for name in (".", "run-2", "run-3")] == [1, 3, 3]
    assert cudaemu("trace", folder).stdout.count("the files agree") == 3


def test_ocelots_key_and_variables(program, tmp_path):
    (tmp_path / "configure.ocelot").write_text("{ trace: { x86Trace: True } }")
    (tmp_path / "kernels").write_text("pattern 255 100\r\n")
    (tmp_path / "chosen").write_text("pattern 1\n")
    variables = {"TRACE_PATH": "out", "TRACE_NAME": "T", "KERNEL_INFO_PATH": "kernels", "TRACEGEN_INFO_PATH": "chosen"}
    result = subprocess.run([program, "several"], cwd=tmp_path, env=os.environ | variables, capture_output=True, check=True)
    assert not result.stderr and len(trace_reader.read(tmp_path / "out")) == 1
    assert (tmp_path / "out/kernel-1/T.txt").read_text().split()[2] == str(65536 // (255 * 64))


def test_refusals_and_no_launch(cudaemu, program, tmp_path):
    (tmp_path / "file").touch()
    result = cudaemu("run", "--trace", "macsim", "--trace-dir", "file/below", program, "one")
    assert (result.returncode, result.stdout) == (2, "") and "cannot write traces in" in result.stderr
    result = cudaemu("run", "--trace", "macsim", program, "none")
    assert result.returncode == 0 and "wrote no macsim trace: the program launched no kernel" in result.stderr
    result = cudaemu("trace", "traces")
    assert result.returncode == 2 and "there is no trace in traces" in result.stderr


@each_format
def test_the_trace_command(trace, cudaemu, form, tmp_path):
    result, _, [warps] = trace(form, "one")
    lines = cudaemu("trace", "traces", "--block", "2", "--warp", "1").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [[f"{r.pc:06x}", f"{r.mask:08x}"] for r in warps[2, 1]]
    assert any(f"4 bytes at {bases(result)[0] + 4 * (2048 + 96):#x}" in line for line in lines)
    assert cudaemu("trace", "traces", "--warp", "2").returncode == 2
    victim = next(path for path in (tmp_path / "traces").rglob("*") if path.suffix in (".raw", ".xz"))
    victim.write_bytes(victim.read_bytes()[:-9])
    result = cudaemu("trace", "traces")
    assert result.returncode == 1 and f"{victim.name} is damaged" in result.stdout


def test_source_lines(trace):
    _, _, [warps] = trace("accelsim", "one", options=settings(KEYS["accelsim"], lineInfo="true"))
    assert [record.line for record in warps[0, 0] if record.opcode == "STG"] == [STORE_LINE]


def test_profile_of_two_processes(cudaemu, program, tmp_path):
    options = ("--profile", "--report", "report.json", *settings("trace.kernelTimer", enabled="true"))
    result = cudaemu("run", "--trace", "accelsim", *options, "sh", "-c", '"$0" one; "$0" several', program)
    assert result.returncode == 0 and "The lines that cost most" in result.stderr and "tile[35 - t];" in result.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    kernel = report["profile"]["pattern"]
    assert (kernel["launches"], kernel["blocks"], kernel["counts"]["barriers"]) == (3, 8, 16)
    assert kernel["occupancy"] == [
        {"threadsPerBlock": 40, "sharedBytes": 160, "residentWarps": 64, "warpLimit": 64, "launches": 3}
    ]
    [counts] = [line["counts"] for line in kernel["lines"] if line["line"] == STORE_LINE]
    assert (counts["globalRequests"], counts["globalSectors"], counts["divergentBranches"]) == (16, 8 * (4 + 1), 16)
    traced = [each for name in ("traces", "traces/run-2") for each in manifest_of(tmp_path / name)["launches"]]
    timed = json.loads((tmp_path / "kernel-times.json").read_text())["kernelTimes"]
    assert [(t["kernel"], t["instructions"]) for t in timed] == [(t["kernel"], t["instructions"]) for t in traced]


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
def test_a_profile_counts_up_to_a_fault(trace, cudaemu, launcher, program, tmp_path, engine):
    if engine == "jit" and not (launcher.parents[1] / "lib/cudaemu/jit.so").exists():
        pytest.skip("this build has no JIT")
    _, manifest, _ = trace("accelsim", "wild", status=66)
    assert cudaemu("run", "--engine", engine, "--profile", "--report", "report.json", program, "wild").returncode == 66
    counts = json.loads((tmp_path / "report.json").read_text())["profile"]["pattern"]["counts"]
    assert counts["instructions"] == manifest["instructions"] - 1  # The trace gives the faulting warp an exit.
    assert counts["sharedRequests"] == 2 * (6 + 1)


def test_a_crash_keeps_the_profile(cudaemu, program):
    result = cudaemu("run", "--profile", program, "kill")
    assert result.returncode == 137 and "pattern(): 1 launch, 3 blocks" in result.stderr


@pytest.fixture
def probe(launcher, tmp_path):
    def build(*flags):
        include = launcher.parent.parent / "include"
        command = ["cc", "-std=c99", "-shared", "-fPIC", f"-I{include}", *flags, HERE / "programs/probe_plugin.c"]
        subprocess.run([*command, "-o", tmp_path / "probe.so"], check=True)

    return build


def with_plugin(path, arguments=""):
    return (
        "run",
        "--threads",
        "1",
        "--report",
        "report.json",
        "--set",
        f"trace.plugins={json.dumps([{'path': path, 'arguments': arguments}])}",
    )


def test_a_plugin_sees_and_reports(cudaemu, program, probe, tmp_path):
    probe()
    result = cudaemu(*with_plugin("probe.so", "world"), program, "one")
    wanted = [
        f"block {block} warp {warp} lanes {mask} line {STORE_LINE} stores {1024 * block + 3 * (34 - 32 * warp)}"
        f" over 0 at {bases(result)[1] + 4 * (64 * block + 32 * warp + 1):#x}"
        for block in range(3)
        for warp, mask in enumerate(("aaaaaaaa", "a"))
    ]
    assert sorted(result.stdout.splitlines()[1:]) == [*wanted, "goodbye, world"] and result.returncode == 66
    report = json.loads((tmp_path / "report.json").read_text())
    [finding] = report["findings"]
    assert (finding["kind"], finding["count"], finding["sites"][0]["thread"]) == ("odd-store", 3, [35, 0, 0])
    assert not report["incomplete"]


@pytest.mark.parametrize(
    ("flags", "path", "message"),
    [
        ([], "absent.so", "cannot load a plugin"),
        (["-DFROM_THE_FUTURE"], "probe.so", "is of version 1000"),
        (["-Dcudaemu_plugin_init=other"], "probe.so", "is not a plugin"),
    ],
)
def test_a_bad_plugin_is_a_configuration_error(cudaemu, program, probe, flags, path, message):
    probe(*flags)
    result = cudaemu(*with_plugin(path), program, "one")
    assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_the_example_builds_outside_the_tree(cudaemu, launcher, program, tmp_path):
    shutil.copytree(HERE.parents[1] / "examples/cache_simulator", tmp_path / "example")
    options = [f"-DCMAKE_PREFIX_PATH={launcher.parent.parent}", "-DCMAKE_C_FLAGS=-Wall -Wextra -Wpedantic -Werror"]
    subprocess.run(["cmake", "-G", "Ninja", "-S", "example", "-B", "made", *options], cwd=tmp_path, check=True)
    subprocess.run(["cmake", "--build", "made"], cwd=tmp_path, check=True)
    # With lines of 256 bytes, a block's first warp misses two in its load and one in its store. Its second finds them.
    result = cudaemu(*with_plugin("made/cache_simulator.so", "32 4 256"), program, "one")
    assert result.returncode == 0 and "cache: launch 1, pattern: 6 hits, 9 misses" in result.stderr
    result = cudaemu(*with_plugin("made/cache_simulator.so", "1 1 4"), program, "stride")
    assert result.returncode == 0 and "warning: every lane of an access misses the cache in pick()" in result.stderr
    result = cudaemu(*with_plugin("made/cache_simulator.so", "large"), program, "one")
    assert result.returncode == 2 and "its arguments are KILOBYTES" in result.stderr
