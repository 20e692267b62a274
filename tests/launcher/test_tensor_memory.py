"""The checks of tensor memory. Each flaw of a program has the program without it as its clean twin."""

import json
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "programs/tensor_memory.cu"
PIPELINE = SOURCE.with_name("tensor_pipeline.cu")


def marked_lines(source):
    return {mark[1]: n for n, line in enumerate(source.read_text().splitlines(), 1) if (mark := re.search(r"// @(\S+)", line))}


@pytest.fixture(scope="module")
def built(launcher, tmp_path_factory):
    """By source."""
    programs = {source: tmp_path_factory.mktemp(source.stem) / "program" for source in (SOURCE, PIPELINE)}
    for source, path in programs.items():
        flags = ["-std=c++17", "-gencode=arch=compute_100a,code=compute_100a", "-lcuda"]
        subprocess.run([launcher, "nvcc", *flags, source, "-o", path], check=True)
    return programs


@pytest.fixture
def program(built):
    return built[SOURCE]


# A flaw, its kind of finding, the lines that this names, and what it says.
FLAWS = [
    ("no_proxy_fence", "shared-race", "fill product", "proxy fence"),
    ("no_wait_for_product", "shared-race", "product load", "tcgen05.commit"),
    ("operand_overwritten", "shared-race", "product overwrite", "reads its operands until"),
    ("commit_by_another", "shared-race", "product load", "in the same thread"),
    ("unwritten_operand", "uninitialized-read", "product", "No thread of the block had written ones"),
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
PIPELINE_FLAWS = [
    ("stage_returned_early", "shared-race", "product copy", "reads its operands until"),
    ("peer_not_awaited", "shared-race", "product copy", "on stages"),
    ("commit_to_one", "deadlock", "", "emptied[0] has had 0 of its 1"),
    ("copy_without_group", "invalid-sync", "lone-copy", "only .cta_group::2"),
    ("peer_still_loads", "shared-race", "load product", "column 9 of tensor memory"),
    ("all_lanes_issue", "shared-race", "product", "let one thread issue it"),
    ("hopper_descriptor", "invalid-sync", "product", "bits 46 to 48"),
    ("address_by_thread", "invalid-sync", "load", "the same address"),
    ("one_thread_frees", "invalid-sync", "free", "only 1 of them"),
    ("barriers_not_ready", "invalid-sync", "initialise", "may not be initialised"),
]
ALL_FLAWS = [(SOURCE, *flaw) for flaw in FLAWS] + [(PIPELINE, *flaw) for flaw in PIPELINE_FLAWS]


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(("source", "flaw", "kind", "marks", "words"), ALL_FLAWS, ids=[flaw[1] for flaw in ALL_FLAWS])
def test_a_flaw_is_found(cudaemu, built, tmp_path, engine, source, flaw, kind, marks, words):
    done = cudaemu("run", "--report=out.json", "--engine", engine, built[source], flaw)
    findings = [each for each in json.loads((tmp_path / "out.json").read_text())["findings"] if each["kind"] == kind]
    named = [{frame["line"] for site in finding["sites"] for frame in site["stack"]} for finding in findings]
    assert any(lines >= {marked_lines(source)[mark] for mark in marks.split()} for lines in named), done.stderr
    assert (done.returncode, words in done.stderr) == (66, True), done.stderr


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(
    ("source", "twin", "output"),
    [
        (SOURCE, "none", "48\n"),
        (SOURCE, "load_is_used", "48\n"),
        (SOURCE, "pair", "0\n"),
        (SOURCE, "pair_at_once", "0\n"),
        (PIPELINE, "none", "512\n"),
    ],
)
def test_a_twin_is_clean(cudaemu, built, engine, source, twin, output):
    done = cudaemu("run", "--fail-on=warning", "--engine", engine, built[source], twin)
    assert (done.returncode, done.stdout) == (0, output), done.stderr


def test_a_missing_fence_is_a_warning(cudaemu, program):
    done = cudaemu("run", program, "no_fence")
    assert (done.returncode, "warning: missing tcgen05.fence" in done.stderr) == (0, True)


def test_a_pair_that_frees_without_meeting_is_a_warning(cudaemu, built):
    done = cudaemu("run", built[PIPELINE], "free_without_peer")
    assert (done.returncode, "hint: synchronise the two blocks" in done.stderr) == (0, True)


def test_a_bad_descriptor_ends_the_launch(cudaemu, program):
    done = cudaemu("run", program, "bad_descriptor")
    assert (done.returncode, done.stdout, "has the shape 48 x 8" in done.stderr) == (66, "", True)


@pytest.mark.parametrize("device", ["h100", "rtx5090"])
def test_other_devices_refuse_it(cudaemu, program, device):
    done = cudaemu("run", "--device", device, program, "none")
    assert (done.returncode, "or run it with --device b200" in done.stderr) == (69, True)


def test_the_debugger_shows_it(launcher, program):
    script = f"break {SOURCE.name}:{marked_lines(SOURCE)['store']}\nrun\ntmem\ntmem/2f 0x50007\ntmem/2 31\nquit\n"
    done = subprocess.run([launcher, "debug", program, "none"], input=script, capture_output=True, text=True, timeout=60)
    assert re.search(
        r"Columns 0 to 31(?s:.*)Lane 5, column 7:\s+32\s+<unwritten>(?s:.*)<unwritten>\s+<free>", done.stdout + done.stderr
    )


def test_a_trace_says_that_it_lacks_it(cudaemu, program):
    done = cudaemu("run", "--trace", "accelsim", program, "none")
    assert (done.returncode, "has no tensor memory" in done.stderr) == (69, True)


def test_a_trace_says_that_it_lacks_cancelled_blocks(cudaemu, program):
    assert "trace of cancelOne() lacks those" in cudaemu("run", "--trace", "accelsim", program, "cancels").stderr
