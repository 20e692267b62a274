"""PyTorch from PyPI runs unchanged, with every check on. Run these with `./dev clients`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
LAUNCHER = os.environ.get("CUDAEMU", Path(__file__).resolve().parents[2] / "build/bin/cudaemu")


@pytest.fixture
def python(tmp_path):
    """Gives what a Python program printed, with its exit status, and its report."""

    def python(*arguments, options=(), **variables):
        command = [LAUNCHER, "run", "--report", tmp_path / "report.json", "--fail-on", "warning", *options, sys.executable]
        done = subprocess.run([*command, *arguments], env=os.environ | variables, capture_output=True, text=True, timeout=900)
        print(done.stderr)
        return done, json.loads((tmp_path / "report.json").read_text())

    return python


def test_correct_programs_are_right_and_clean(python):
    done, report = python(PROGRAMS / "torch_tour.py", options=["--set", "executive.deviceCount=2"])
    assert done.returncode == 0 and report["operators"] > 1000
    assert f"{report['operators']} PyTorch operators run on the CPU, no findings" in done.stderr


def test_each_bug_is_found_at_its_line(python):
    source = PROGRAMS / "torch_bugs.py"
    marks = {
        n: found[1] for n, line in enumerate(source.read_text().splitlines(), 1) if (found := re.search(r"  # (\S+)$", line))
    }
    done, report = python(source)
    named = []
    for finding in report["findings"]:
        frames = [frame for site in finding["sites"] for frame in site["stack"] if frame.get("file", "").endswith(source.name)]
        named.append(max((frame["line"] for frame in frames if marks.get(frame["line"]) == finding["kind"]), default=0))
    assert (done.returncode, sorted(named)) == (66, list(marks))


def test_a_compiled_functions_launch_has_the_users_line(python, tmp_path):
    (tmp_path / "app.py").write_text("""import torch
x = torch.empty(8, device="cuda")
torch.compile(lambda x: x[x.long()])(x)""")
    _, report = python(tmp_path / "app.py", TORCHINDUCTOR_COMPILE_THREADS="1")
    [launch] = [site for site in report["findings"][0]["sites"] if site["role"] == "launch"]
    files = [frame.get("file", "/site-packages/") for frame in launch["stack"]]
    assert {Path(file).name for file in files if "/site-packages/" not in file} == {"app.py"}


def test_distributed_training(python, tmp_path):
    assert python(PROGRAMS / "torch_distributed.py", tmp_path / "meeting")[0].returncode == 0


def test_training_over_nccl(python):
    ranks = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    assert python("-m", "torch.distributed.run", *ranks, PROGRAMS / "torch_nccl.py")[0].returncode == 0


def test_the_users_choice_of_allocator_stands(python):
    program = "import torch; print(torch.arange(5, device='cuda').sum().item(), len(torch.cuda.memory_snapshot()))"
    done, _ = python("-c", program, PYTORCH_CUDA_ALLOC_CONF="backend:native")
    assert (done.returncode, done.stdout) == (0, "10 1\n")


def test_a_switch_that_is_off_chooses_no_allocator(python):
    program = "import torch; torch.ones(5, device='cuda').add_(1); torch.empty(5, device='cuda').sum()"
    _, report = python("-c", program, PYTORCH_NO_CUDA_MEMORY_CACHING="0")
    assert [finding["kind"] for finding in report["findings"]] == ["uninitialized-read"]


@pytest.mark.parametrize("device", ["b200", "rtx5090"])
def test_products_with_block_scales(python, device):
    assert python(PROGRAMS / "torch_block_scales.py", options=["--device", device])[0].returncode == 0


def test_the_default_device_stays_the_h100(python):
    assert "H100" in python("-c", "import torch; print(torch.cuda.get_device_name())")[0].stdout


@pytest.mark.parametrize(("target", "operators"), [("compute_80", 0), ("compute_120", 1)])
def test_a_build_with_ptx_for_the_device_keeps_its_own_kernels(python, target, operators):
    _, report = python("-c", f"import torch; torch.cuda.get_arch_list = lambda: ['{target}']; torch.ones(3, device='cuda')")
    assert report["operators"] == operators


def test_an_operator_that_cannot_run_is_named(python):
    _, report = python("-c", "import torch; torch.quantize_per_tensor(torch.ones(3, device='cuda'), 1, 0, torch.qint8)")
    assert "aten.quantize_per_tensor" in report["incomplete"][0]
