"""Checks the named files, or all of the project's: clang-format, clang-tidy, ruff and mypy. Run it as `./dev lint`."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path("build")
TOOLS = Path(sys.executable).parent


def passes(*command: str | Path) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout, flush=True)
    return done.returncode == 0


def write_tidy_database() -> set[Path]:
    """Keeps one command for each source. Returns the sources.

    Clang lacks one of GCC's flags, and under -Werror it fails on what libstdc++ 12 itself calls deprecated.
    """
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: "x86-64-v3" in entry["command"])
    unwanted = re.compile(" -fno-gnu-unique| -fno-ipa-ra| -Werror")
    by_source = {Path(e["file"]): e | {"command": unwanted.sub("", e["command"])} for e in entries}
    (BUILD / "lint").mkdir(exist_ok=True)
    (BUILD / "lint/compile_commands.json").write_text(json.dumps(list(by_source.values())))
    return set(by_source)


def main(arguments: list[str]) -> int:
    listing = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard", *arguments], text=True)
    files = [path for name in listing.split("\0") if (path := Path(name)).is_file()]
    # A case's header names its faulty lines by a comment on each, so no formatter may touch them.
    cpp = [path for path in files if path.suffix in (".cpp", ".h", ".cu") and path.parts[:2] != ("tests", "cases")]
    python = [path for path in files if path.suffix == ".py"]
    typed = [path for path in python if path.parts[0] != "tests"]
    compiled = write_tidy_database()

    commands: list[list[str | Path]] = [["clang-format-19", "--dry-run", "--Werror", *cpp]] if cpp else []
    commands += [[TOOLS / "ruff", "check", *python]] if python else []
    commands += [[TOOLS / "mypy", *typed]] if typed else []
    tidy: list[str | Path] = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
    for path in sorted((path for path in cpp if path.suffix == ".cpp"), key=lambda path: -path.stat().st_size):
        in_build = path.resolve() in compiled
        workload = ["--", "-std=c++17", "-Ibench", *(["-DBENCH_OPENCL"] if path.stem == "opencl" else [])]
        flags = workload if path.parts[0] == "bench" else ["-p", str(BUILD / "lint")]
        if in_build or path.parts[0] == "bench":
            commands.append([*tidy, path, *flags])
        else:
            print(f"{path} is not in this build, so clang-tidy skips it")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(not ok for ok in pool.map(lambda command: passes(*command), commands))
    print(f"lint: {len(commands) - failures} checks clean, {failures} not")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
