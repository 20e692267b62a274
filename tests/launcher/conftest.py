"""Fixtures for tests that drive the launcher. CTest sets CUDAEMU; by hand, it defaults to the checkout's build."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def launcher():
    return Path(os.environ.get("CUDAEMU", ROOT / "build/bin/cudaemu"))


@pytest.fixture
def cudaemu(launcher, tmp_path):
    """Runs the launcher in an empty folder."""

    def run(*arguments, **options):
        command = [launcher, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False, **options)

    return run
