"""Known findings in libraries fail nothing and hide nothing. Those of Thrust, CUB and CuPy are in tests/clients."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "programs/known.cu"
BUILDS = {"lineinfo": ["-lineinfo"], "plain": [], "debug": ["-G"]}

# The findings of each kernel, and a word from the reason of its known finding.
EXPECTED = {
    "reduce": ([], "cooperative groups"),
    "reduce-then-read": (["shared-race"], "cooperative groups"),
    "reduce-then-shuffle-flag": (["shared-race"], "cooperative groups"),
    "beside-byte": ([], "whole word"),
    "beside-short": ([], "whole word"),
    "alone": ([], None),
    "publish": ([], None),
    "acquire-neighbour": (["global-race"], None),
    "store-over-update": (["global-race"], "whole word"),
    "store-over-load": (["global-race"], "whole word"),
    "add-to-unwritten": (["uninitialized-read"], None),
    "load-unwritten": (["uninitialized-read"], None),
    "store-past-end": (["out-of-bounds"], None),
    "copy": ([], "memcpy_async"),
    "copy-again": ([], None),
    "copy-late-write": (["global-race"], "memcpy_async"),
    "copy-early-read": (["shared-race"], "memcpy_async"),
    "own-bulk-copy": (["global-race"], None),
}


@pytest.fixture(scope="module")
def build(launcher):
    def build(name):
        digest = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
        program = launcher.resolve().parents[1] / "tests/cache/known" / f"{name}-{digest}"
        if not program.exists():
            program.parent.mkdir(parents=True, exist_ok=True)
            flags = ["-arch=compute_90", "-cudart", "shared", *BUILDS[name]]
            subprocess.run(["nvcc", *flags, SOURCE, "-o", program], check=True)
        return program

    return build


@pytest.mark.parametrize("kernel", EXPECTED)
@pytest.mark.parametrize(
    ("name", "engine"), [("lineinfo", "interpreter"), ("plain", "auto"), ("debug", "auto"), ("lineinfo", "jit")]
)
def test_only_the_librarys_part_is_known(cudaemu, tmp_path, build, name, engine, kernel):
    done = cudaemu("run", "--engine", engine, "--fail-on", "warning", "--report", "out.json", build(name), kernel)
    if engine == "jit" and done.returncode == 2:
        pytest.skip("this build has no JIT")
    report = json.loads((tmp_path / "out.json").read_text())
    kinds, word = EXPECTED[kernel]
    assert sorted({finding["kind"] for finding in report["findings"]}) == kinds
    assert [word in known["reason"] for known in report.get("known", [])] == ([True] if word else [])
    assert done.returncode == (66 if kinds else 0)


def test_narrow_atomics_at_the_end_of_memory_work_unchecked_too(cudaemu, build):
    assert cudaemu("run", "--checks", "none", build("plain"), "alone").returncode == 0


def test_they_are_counted_across_processes_and_shown_on_request(cudaemu, build):
    command = ["sh", "-c", '"$0" reduce copy && "$0" copy beside-byte', build("lineinfo")]
    done = cudaemu("run", *command)
    assert done.stderr == "cudaemu: 4 launches checked, no findings, 3 known in libraries (--show-known)\n"
    shown = cudaemu("run", "--show-known", *command)
    assert (shown.returncode, shown.stderr.count("cudaemu: known: "), shown.stderr.count("  reason: ")) == (0, 3, 3)
    assert "known.cu:" in shown.stderr and "hint:" not in shown.stderr


def test_stored_reports_keep_them(cudaemu, tmp_path, build):
    cudaemu("run", "--report", "a.json", build("lineinfo"), "reduce", "copy")
    cudaemu("run", "--report", "b.json", build("lineinfo"), "copy")
    assert "2 known" in cudaemu("report", "a.json", "b.json", "--report", "all.json").stderr
    a, b, merged = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("a", "b", "all"))
    assert (merged["version"], merged["verdict"], merged["findings"]) == (1, "clean", [])
    assert merged["known"][1]["count"] == a["known"][1]["count"] + b["known"][0]["count"]
    shown = cudaemu("report", "--show-known", "all.json")
    assert shown.returncode == 0 and "cuda::memcpy_async(tile" in shown.stderr


@pytest.mark.parametrize("view", ["out.html", "out.sarif", "out.xml"])
def test_other_formats_show_them_on_request(cudaemu, tmp_path, build, view):
    for options in [], ["--set", "report.showKnown=true"]:
        assert cudaemu("run", *options, "--report", view, build("lineinfo"), "copy").returncode == 0
        text = (tmp_path / view).read_text()
        assert "1 known" in text and ("proxy fence" in text) == bool(options)
        assert "<failure" not in text and '"error"' not in text


def test_they_halt_nothing_and_open_no_debugger(cudaemu, build):
    correct = [build("lineinfo"), "reduce", "copy", "beside-byte"]
    halting = ["run", "--set", "report.haltOnFirst=true", *correct]
    done = cudaemu(*halting)
    assert done.returncode == 0 and "3 launches checked, no findings, 3 known" in done.stderr
    assert cudaemu(*halting, "store-over-update").returncode == 66
    watched = cudaemu("run", "--set", "trace.debugger.enabled=true", *correct, input="quit\n")
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, "", done.stderr)
