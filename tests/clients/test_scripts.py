"""Each script in scripts/ has correct items, which must be clean, and planted bugs, which must be found at their lines."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"
LAUNCHER = os.environ.get("CUDAEMU", SCRIPTS.parents[2] / "build/bin/cudaemu")


@pytest.mark.parametrize("name", [path.name for path in sorted(SCRIPTS.glob("*.py")) if "from items import" in path.read_text()])
def test_script(name):
    subprocess.run([sys.executable, SCRIPTS / "check", "--cudaemu", LAUNCHER, SCRIPTS / name], timeout=3600, check=True)
