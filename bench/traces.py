#!/usr/bin/env python3
"""Times each trace format on one core, beside its compressor alone. docs/performance.md explains the columns."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import compare

FORMATS = ("macsim", "macsim-nvbit", "accelsim")
# The last is the one before it at eight times the length, to show that memory does not grow.
RUNS = (("saxpy", 8), ("histogram", 16), ("mandelbrot", 64), ("nbody", 64), ("sgemm", 16), ("sgemm", 128))
XZ = ("xz", "-T1", "--check=crc32", "--lzma2=preset=0,nice=273,depth=1")


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compressor_seconds(launch: Path) -> float:
    """Unpacks a launch's files, and times the command-line compressor on them, with the writer's settings."""
    if launch.suffix == ".xz":
        subprocess.run(["xz", "-d", launch], check=True)
        command = [*XZ, launch.stem]
    else:
        packed = [path.rename(path.with_suffix(".gz")) for path in list(launch.parent.glob("*.raw"))]
        subprocess.run(["igzip", "-d", "--rm", *(path.name for path in packed)], cwd=launch.parent, check=True)
        command = ["igzip", "-1", *(path.stem for path in packed)]
    before = child_seconds()
    subprocess.run(command, cwd=launch.parent, check=True)
    return child_seconds() - before


def measure(launcher: str, form: str, binary: Path, size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [launcher, "run", "--quiet", "--threads", "1", "--trace", form, "--trace-dir", folder]
        with subprocess.Popen([*command, binary, str(size)], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            fields = dict(word.split("=") for word in process.stdout.read().split() if "=" in word)
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0 or fields["result"] != "ok":
            sys.exit(f"{binary} failed under --trace {form}")
        manifest = json.loads(Path(folder, "manifest.json").read_text())
        instructions = manifest["instructions"] / (int(fields["repeats"]) + 1)
        rate = instructions / float(fields["cpu_s"]) / 1e6
        launch = max(manifest["launches"], key=lambda each: each["instructions"])
        alone = launch["instructions"] / compressor_seconds(Path(folder, launch["path"])) / 1e6
    return f"{instructions / 1e6:12.2f} {rate:9.2f} {alone:11.2f} {alone / rate:6.2f} {usage.ru_maxrss / 1024:8.0f}"


def main(launcher: str) -> None:
    print("\nTraces, in millions of warp instructions, and of those per second of CPU time")
    print(f"{'':30} {'instructions':>12} {'written':>9} {'compressor':>11} {'ratio':>6} {'peak MB':>8}")
    for name, size in RUNS:
        binary = compare.build(compare.HERE / "workloads" / name, compare.CUDA, compare.default_cache())
        if isinstance(binary, str):
            sys.exit(binary)
        for form in FORMATS:
            print(f"{f'{name} {size}':16} {form:13} {measure(launcher, form, binary, size)}", flush=True)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
