"""Measures start-up, launches, copies, tiering and the checks' memory. usage: costs.py LAUNCHER SAMPLE [SECTION...]"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import compare

ENGINES = ("interpreter", "jit", "auto")


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float  # The peak of the largest process.
    output: str


def run(*command: str | Path) -> Run:
    """From start to exit, in an empty folder with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "XDG_CACHE_HOME": folder}
        start = time.monotonic()
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
    if status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return Run(seconds, usage.ru_maxrss / 1024, output.strip())


class Costs:
    def __init__(self, launcher: str, sample: str, folder: Path) -> None:
        self.launch: list[str | Path] = [Path(launcher).resolve(), "run", "--quiet"]
        self.sample = Path(sample).resolve()
        self.program = folder / "costs"
        subprocess.run([*compare.CUDA.compiler.split(), compare.HERE / "costs.cu", "-o", self.program], check=True)

    def startup(self) -> None:
        print(f"\nStart to exit of {self.sample.name}, median of 21")
        for label, prefix in (("linked", []), ("cudaemu run", self.launch)):
            runs = [run(*prefix, self.sample) for _ in range(21)]
            seconds, size = statistics.median(r.seconds for r in runs), statistics.median(r.megabytes for r in runs)
            print(f"{label:14}{seconds * 1e3:6.1f} ms{size:7.1f} MB")

    def calls(self) -> None:
        for mode, title in (("launch", "An empty launch, queued"), ("copy", "A copy of 256 MiB, over memcpy's speed")):
            print(f"\n{title}")
            for checks in ("none", "default"):
                print(f"checks {checks:8}", run(*self.launch, "--checks", checks, self.program, mode).output)

    def tiers(self) -> None:
        print("\nWhole-process ms of one kernel with a cold cache, and auto over the better engine")
        print(f"{'checks':8}{'kernel':>10}", *(f"{engine:>12}" for engine in ENGINES), f"{'ratio':>6}")
        for checks, lengths in (("none", range(1, 6)), ("default", range(5))):
            for rounds in (2 * 10**n for n in lengths):
                options = ["--checks", checks, str(self.program), str(rounds)]
                runs = {engine: [run(*self.launch, "--engine", engine, *options)] for engine in ENGINES}
                for engine in ENGINES * (6 if runs["interpreter"][0].seconds < 1 else 0):
                    runs[engine].append(run(*self.launch, "--engine", engine, *options))
                times = [min(each.seconds for each in runs[engine]) * 1e3 for engine in ENGINES]
                kernel = min(float(each.output) for each in runs["interpreter"]) * 1e3
                cells = (f"{each:12.1f}" for each in times)
                print(f"{checks:8}{kernel:10.1f}", *cells, f"{times[2] / min(times[:2]):6.2f}", flush=True)

    def memory(self) -> None:
        print("\nWith checks on at size 1000: MB on the device, at the peak (host arrays too), and allowed")
        print(f"{'':14}{'device':>8}{'peak':>8}{'allowed':>8}   against size 100: time, peak")
        for workload in sorted(path.parent for path in (compare.HERE / "workloads").glob("*/native.cpp")):
            binary = compare.build(workload, compare.CUDA, compare.default_cache())
            small, large = (run(*self.launch, binary, size) for size in ("100", "1000"))
            before, after = (dict(word.split("=") for word in each.output.split()[1:]) for each in (small, large))
            device, growth = float(after["device_mb"]), float(after["cpu_s"]) / float(before["cpu_s"])
            sizes = f"{device:8.0f}{large.megabytes:8.0f}{3 * device + 200:8.0f}"
            print(f"{workload.name:14}{sizes}{growth:26.1f}{large.megabytes / small.megabytes:6.1f}", flush=True)


def main(launcher: str, sample: str, *chosen: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        costs = Costs(launcher, sample, Path(folder))
        sections: list[Callable[[], None]] = [costs.startup, costs.calls, costs.tiers, costs.memory]
        for section in sections:
            if section.__name__ in chosen or not chosen:
                section()


if __name__ == "__main__":
    main(*sys.argv[1:])
