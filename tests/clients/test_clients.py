"""NVIDIA's C++ libraries, CuPy, Numba, JAX and tinygrad run unchanged, with every check on. Run these with `./dev clients`."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
ROOT = Path(__file__).resolve().parents[2]
LAUNCHER = os.environ.get("CUDAEMU", ROOT / "build/bin/cudaemu")
LIBRARIES = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/lib"


@pytest.fixture
def run(tmp_path):
    """Gives a program's exit status and report. No kernel comes from the caches of an earlier run."""

    def run(*command, **variables):
        caches = {"CUPY_CACHE_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
        options = ["--report", tmp_path / "report.json", "--fail-on", "warning", "--require-launch"]
        done = subprocess.run(
            [LAUNCHER, "run", *options, *command], env=os.environ | caches | variables, timeout=900, check=False
        )
        return done.returncode, json.loads((tmp_path / "report.json").read_text())

    return run


def lines_of(finding, file):
    return {frame["line"] for site in finding["sites"] for frame in site["stack"] if frame.get("file", "?").endswith(file)}


def build(name, *flags):
    """These programs take minutes to compile, so they are kept in the build folder."""
    source = PROGRAMS / f"{name}.cu"
    digest = hashlib.sha256(source.read_bytes() + (PROGRAMS / "sweep.h").read_bytes()).hexdigest()[:12]
    program = Path(LAUNCHER).resolve().parents[1] / "tests/cache/clients" / f"{name}{''.join(flags)}-{digest}"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin:{ROOT}/.toolkit/nvidia/cu13/bin")
        architecture = [] if any(flag.startswith("-arch") for flag in flags) else ["-arch=compute_90"]
        subprocess.run([nvcc, *architecture, "-cudart", "shared", *flags, source, "-o", program], check=True)
    return program


def reasons_of(report):
    return {known["reason"] for known in report.get("known", [])}


@pytest.mark.parametrize(
    ("name", "known"),
    [("thrust_algorithms", 5), ("cub_device", 2), ("cub_collectives", 1), ("cooperative_groups", 1), ("libcudacxx", 2)],
)
def test_algorithms_are_right_and_clean(run, name, known):
    status, report = run(build(name, "-lineinfo"))
    assert (status, len(reasons_of(report))) == (0, known)


@pytest.mark.parametrize(("name", "known"), [("cub_collectives", 1), ("cooperative_groups", 1), ("libcudacxx", 2)])
@pytest.mark.parametrize("flags", [[], ["-G"]], ids=["plain", "debug"])
def test_inlined_libraries_are_known_in_any_build(run, name, known, flags):
    status, report = run(build(name, *flags))
    assert (status, len(reasons_of(report))) == (0, known)


def test_a_tile_in_the_users_memory_is_known(run):
    status, report = run(build("cooperative_groups", "-arch=compute_75"))
    assert (status, len(reasons_of(report))) == (0, 1)


@pytest.mark.parametrize(
    ("bug", "kind"),
    [
        ("copy-if-onto-itself", "global-race"),
        ("unique-copy-ahead", "global-race"),
        ("unique-copy-behind", "global-race"),
        ("unique-by-key-copy-ahead", "global-race"),
        ("stencil-in-range", "global-race"),
        ("predicate-reads-range", "global-race"),
        ("predicate-races-elsewhere", "global-race"),
        ("runs-onto-input", "global-race"),
        ("unwritten-input", "uninitialized-read"),
        ("reused-storage", "shared-race"),
    ],
)
def test_a_users_bug_inside_a_library_is_reported(run, bug, kind):
    status, report = run(build("library_bugs"), bug)
    assert (status, {finding["kind"] for finding in report["findings"]}) == (66, {kind})


@pytest.mark.parametrize("flags", [[], ["-G"]], ids=["plain", "debug"])
def test_library_kernels_are_known_in_any_build(run, flags):
    status, report = run(build("library_bugs", *flags), "correct")
    assert (status, len(reasons_of(report))) == (0, 4)


@pytest.mark.parametrize("part", ["elementwise", "reductions", "raw_kernel", "products", "random", "streams_and_pools"])
def test_cupy(run, part):
    assert run(sys.executable, PROGRAMS / "cupy_tour.py", part)[0] == 0


@pytest.mark.parametrize("part", ["sorting", "generator"])
def test_parts_of_cupy_have_ptx_only_for_a_later_device(run, part):
    assert run(sys.executable, PROGRAMS / "cupy_tour.py", part)[0] == 0
    _, report = run("--device", "h100", sys.executable, PROGRAMS / "cupy_tour.py", part)
    assert any("sm_120" in reason for reason in report["incomplete"])


def test_cupys_own_races_are_known(run):
    status, report = run(sys.executable, PROGRAMS / "cupy_tour.py", "selections")
    assert (status, len(reasons_of(report))) == (0, 2)


def test_a_bug_in_a_raw_kernel_is_reported_at_its_line(run):
    status, report = run(sys.executable, PROGRAMS / "cupy_tour.py", "overrun")
    [finding] = report["findings"]
    assert (status, finding["kind"], lines_of(finding, ".cu")) == (66, "out-of-bounds", {2})


def test_transforms_factorisations_and_sparse_matrices(run):
    assert run(sys.executable, PROGRAMS / "cupy_tour.py", "numerics")[0] == 0


def test_numba(run):
    assert run(sys.executable, PROGRAMS / "numba_tour.py", "correct")[0] == 0


def test_bugs_in_numba_kernels_are_reported_at_their_python_lines(run):
    source = PROGRAMS / "numba_tour.py"
    status, report = run(sys.executable, source, "faulty")
    assert (status, [finding["kind"] for finding in report["findings"]]) == (66, ["out-of-bounds", "shared-race"])
    for finding in report["findings"]:
        [marked] = [n for n, line in enumerate(source.read_text().splitlines(), 1) if line.endswith("# " + finding["kind"])]
        assert marked in lines_of(finding, source.name)


def test_numbas_cache_gives_a_copied_project_its_own_lines(run, tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/app.py").write_text("""from numba import cuda
@cuda.jit(cache=True)
def fill(out):
    out[8] = 1
fill[1, 1](cuda.device_array(8))""")
    run(sys.executable, tmp_path / "first/app.py")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    [finding] = run(sys.executable, tmp_path / "second/app.py")[1]["findings"]
    assert (lines_of(finding, "first/app.py"), lines_of(finding, "second/app.py")) == (set(), {4, 5})


def test_cupy_has_a_cache_apart_from_a_gpus(run, tmp_path):
    run(sys.executable, PROGRAMS / "cupy_tour.py", "overrun")
    assert {file.parent for file in tmp_path.rglob("*.cubin")} == {tmp_path / "cudaemu"}


def test_jax(run):
    assert run(sys.executable, PROGRAMS / "jax_tour.py", XLA_FLAGS="--xla_gpu_enable_pdl=false")[0] == 0


@pytest.mark.parametrize("device", ["CUDA", "CUDA:PTX"])
def test_tinygrad(run, device):
    nvrtc = str(LIBRARIES / "libnvrtc.so.13")
    assert run(sys.executable, PROGRAMS / "tinygrad_training.py", DEV=device, NVRTC_PATH=nvrtc)[0] == 0
