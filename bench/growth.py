"""Runs each shape of growth.cu at a size and at ten times it, with the default checks.

usage: growth.py LAUNCHER [SHAPE...]

Exits 1 if CPU time grows more than 15 times, or peak memory passes the shape's bound.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import compare

MOST_GROWTH = 15
FLOOR_S = 0.1  # Below this, start-up decides the time.
LIMIT_S = 30


@dataclass(frozen=True)
class Shape:
    size: int  # The smaller.
    megabytes: int = 250  # At the larger.
    options: tuple[str, ...] = ()


SHAPES = {
    "columns": Shape(1000),
    "columns-in-two-streams": Shape(1000),
    "managed-columns": Shape(1000),
    "diagonals": Shape(1000),
    "windows": Shape(2000),
    "column-copies": Shape(1000),
    "small-copies": Shape(5000),
    "streams-in-turn": Shape(3000),
    "streams-at-once": Shape(2000),
    "events": Shape(2000),
    "graph-nodes": Shape(2000),
    "graph-launches": Shape(1000),
    "allocations": Shape(3000),
    "pinned-allocations": Shape(1000),
    "allocations-in-stream": Shape(5000),
    "pool-pieces": Shape(4000),
    "sparse": Shape(10240, 1000),  # Each store takes a page of data, and one of the bits that say what is written.
    "batches": Shape(1000, 500),
    "long-kernel": Shape(480, 500, ("--engine", "jit")),
    "grid-barriers": Shape(200, 400),
    "lock": Shape(10240),
}


def measure(*command: str | Path) -> tuple[float, int] | None:
    """CPU seconds and peak megabytes, with an empty cache. None if the run fails or passes the limit."""
    with tempfile.TemporaryDirectory() as folder:
        limited = ["timeout", "-k", "2", str(LIMIT_S), *command]
        with subprocess.Popen(limited, cwd=folder, env={**os.environ, "XDG_CACHE_HOME": folder}) as process:
            _, status, usage = os.wait4(process.pid, 0)
    return None if status else (usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def holds(name: str, launcher: Path, program: Path) -> bool:
    shape = SHAPES[name]
    small, large = (
        measure(launcher, "run", "--quiet", *shape.options, program, name, str(n)) for n in (shape.size, 10 * shape.size)
    )
    if not (small and large):
        print(f"FAIL {name}: it failed, or did not end in {LIMIT_S} s", flush=True)
        return False
    verdict = large[0] <= MOST_GROWTH * max(small[0], FLOOR_S) and large[1] <= shape.megabytes
    figures = f"{small[0]:.2f} s, then {large[0]:.2f} s and {large[1]} MB of {shape.megabytes}"
    print(f"{'ok  ' if verdict else 'FAIL'} {name}: {figures}", flush=True)
    return verdict


def main(launcher: str, *chosen: str) -> int:
    if unknown := set(chosen) - set(SHAPES):
        sys.exit(f"unknown shape: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "growth")
        source = compare.HERE / "growth.cu"
        subprocess.run([*compare.CUDA.compiler.split(), source, "-o", program, "-lcuda", "-lcublas"], check=True)
        verdicts = [holds(name, Path(launcher).resolve(), program) for name in chosen or SHAPES]
    print(f"{sum(verdicts)} of {len(verdicts)}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
