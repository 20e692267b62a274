"""Prints how much longer `import cupy` takes under `cudaemu run` than with no device. The argument is the launcher."""

import statistics
import subprocess
import sys
import time

PLAIN = [sys.executable, "-c", "import cupy"]


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


pairs = [(seconds(PLAIN), seconds([sys.argv[1], "run", "--quiet", *PLAIN])) for _ in range(9)]
plain, emulated = (statistics.median(times) for times in zip(*pairs, strict=True))
print(f"import cupy: {plain:.2f} s with no device, {emulated:.2f} s under cudaemu ({emulated - plain:+.2f} s; medians of 9)")
