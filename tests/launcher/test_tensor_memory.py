"""The checks of tensor memory. Each flaw of programs/tensor_memory.cu has the program without it as its clean twin."""

import json
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "programs/tensor_memory.cu"
LINE = {mark[1]: n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if (mark := re.search(r"// @(\S+)", line))}


@pytest.fixture(scope="module")
def program(launcher, tmp_path_factory):
    path = tmp_path_factory.mktemp("tensor_memory") / "program"
    subprocess.run(
        [launcher, "nvcc", "-std=c++17", "-gencode=arch=compute_100a,code=compute_100a", SOURCE, "-o", path], check=True
    )
    return path


# A flaw, its kind of finding, the lines that this names, and what it says.
FLAWS = [
    ("no_proxy_fence", "shared-race", "fill product", "proxy fence"),
    ("no_wait_for_product", "shared-race", "product load", "tcgen05.commit"),
    ("operand_overwritten", "shared-race", "product overwrite", "reads its operands until"),
    ("commit_by_another", "shared-race", "product load", "in the same thread"),
    ("first_accumulates", "uninitialized-read", "product", "enable-input-d"),
    ("unwritten_column", "uninitialized-read", "load", "column 9 of tensor memory"),
    ("other_quarter", "out-of-bounds", "load", "lanes 0 to 31"),
    ("column_too_far", "out-of-bounds", "load", "holds columns 0 to 31"),
    ("no_wait_for_store", "shared-race", "store reload", "wait::st"),
    ("no_wait_for_load", "shared-race", "load product", "wait::ld"),
    ("freed_too_soon", "shared-race", "store free", "hint: synchronise the two warps"),
    ("used_after_free", "use-after-free", "late", "holds none"),
    ("freed_twice", "invalid-free", "free", "no allocation"),
    ("never_freed", "leak", "allocate", "32 columns"),
    ("allocates_after_relinquishing", "invalid-sync", "allocate", "relinquish"),
    ("allocates_too_much", "deadlock", "allocate", "hint: free columns"),
    ("peer_exits", "deadlock", "together", "has exited"),
    ("pair_in_opposite_orders", "deadlock", "apart", "hint: let both blocks"),
]


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(("flaw", "kind", "marks", "words"), FLAWS, ids=[flaw[0] for flaw in FLAWS])
def test_a_flaw_is_found(cudaemu, program, tmp_path, engine, flaw, kind, marks, words):
    done = cudaemu("run", "--report=out.json", "--engine", engine, program, flaw)
    findings = [each for each in json.loads((tmp_path / "out.json").read_text())["findings"] if each["kind"] == kind]
    named = [{frame["line"] for site in finding["sites"] for frame in site["stack"]} for finding in findings]
    assert any(lines >= {LINE[mark] for mark in marks.split()} for lines in named), done.stderr
    assert (done.returncode, words in done.stderr) == (66, True), done.stderr


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(("twin", "output"), [("none", "48\n"), ("load_is_used", "48\n"), ("pair", "0\n")])
def test_a_twin_is_clean(cudaemu, program, engine, twin, output):
    done = cudaemu("run", "--fail-on=warning", "--engine", engine, program, twin)
    assert (done.returncode, done.stdout) == (0, output), done.stderr


def test_a_missing_fence_is_a_warning(cudaemu, program):
    done = cudaemu("run", program, "no_fence")
    assert (done.returncode, "warning: missing tcgen05.fence" in done.stderr) == (0, True)


def test_a_bad_descriptor_ends_the_launch(cudaemu, program):
    done = cudaemu("run", program, "bad_descriptor")
    assert (done.returncode, done.stdout, "has the shape 48 x 8" in done.stderr) == (66, "", True)


@pytest.mark.parametrize("device", ["h100", "rtx5090"])
def test_other_devices_refuse_it(cudaemu, program, device):
    done = cudaemu("run", "--device", device, program, "none")
    assert (done.returncode, "or run it with --device b200" in done.stderr) == (69, True)


def test_the_debugger_shows_it(launcher, program):
    script = f"break {SOURCE.name}:{LINE['store']}\nrun\ntmem\ntmem/2f 0x50007\nquit\n"
    done = subprocess.run([launcher, "debug", program, "none"], input=script, capture_output=True, text=True, timeout=60)
    assert re.search(r"Columns 0 to 31(?s:.*)Lane 5, column 7:\s+32\s+<unwritten>", done.stdout + done.stderr)


def test_a_trace_says_that_it_lacks_it(cudaemu, program):
    done = cudaemu("run", "--trace", "accelsim", program, "none")
    assert (done.returncode, "has no tensor memory" in done.stderr) == (69, True)
