"""Measures the whole life of a small program: usage: startup.py LAUNCHER PROGRAM"""

import os
import statistics
import sys
import time

RUNS = 21


def measure(command: list[str]) -> tuple[float, float]:
    """Milliseconds from start to exit, and the peak resident megabytes of the largest process."""
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=silence), 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return (time.monotonic() - start) * 1e3, usage.ru_maxrss / 1024


def main(launcher: str, program: str) -> None:
    print(f"\nStart to exit of {os.path.basename(program)}, median of {RUNS}")
    for label, command in (("linked", [program]), ("cudaemu run", [launcher, "run", program])):
        times, sizes = zip(*(measure(command) for _ in range(RUNS)), strict=True)
        print(f"{label:14}{statistics.median(times):6.1f} ms{statistics.median(sizes):7.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
