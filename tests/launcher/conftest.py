"""Fixtures for tests that drive the launcher. CTest sets CUDAEMU; by hand, it defaults to the checkout's build."""

import fcntl
import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def launcher():
    return Path(os.environ.get("CUDAEMU", ROOT / "build/bin/cudaemu"))


@pytest.fixture
def cudaemu(launcher, tmp_path):
    """Runs the launcher in an empty folder."""

    def run(*arguments, timeout=120, **options):
        command = [launcher, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout, check=False, **options)

    return run


@pytest.fixture(scope="session")
def runner():
    """tests/cases/run.py, whose cache holds the cases' binaries."""
    spec = importlib.util.spec_from_file_location("run_cases", ROOT / "tests/cases/run.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def bugs(launcher):
    """programs/bugs.cu in a checkout with an awkward name, built once for all the test files.

    `bugs` and `linked` take steps as arguments. `libbugs.so` has the function `step`.
    """
    source = (ROOT / "tests/launcher/programs/bugs.cu").read_bytes()
    folder = launcher.resolve().parents[1] / "tests/cache/bugs" / hashlib.sha256(source).hexdigest()[:12] / "my é <b>&"
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "linked").exists():
            (folder / "src").mkdir(exist_ok=True)
            (folder / "src/bugs é.cu").write_bytes(source)
            for arguments in (
                ["-c", "src/bugs é.cu", "-o", "bugs.o", "-Xcompiler", "-fPIC", "-arch=compute_90"],
                ["bugs.o", "-o", "bugs"],
                ["bugs.o", "-o", "libbugs.so", "-shared"],
                ["bugs.o", "-o", "linked", "-lcudaemu"],
            ):
                subprocess.run([launcher, "nvcc", *arguments], cwd=folder, check=True)
    return folder
