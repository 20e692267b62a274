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


def write_tidy_database() -> dict[Path, Path]:
    """Keeps one command for each source. Returns, by source, the file that the build compiles for it.

    Clang lacks one of GCC's flags, and under -Werror it fails on what libstdc++ 12 itself calls deprecated.
    """
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: "x86-64-v3" in entry["command"])
    unwanted = re.compile(" -fno-gnu-unique| -fno-ipa-ra| -Werror")
    by_unit = {Path(e["file"]): e | {"command": unwanted.sub("", e["command"])} for e in entries}
    (BUILD / "lint").mkdir(exist_ok=True)
    (BUILD / "lint/compile_commands.json").write_text(json.dumps(list(by_unit.values())))
    units = {unit: unit for unit in by_unit}
    for unit in by_unit:
        if unit.parent.name == "Unity":
            units |= {Path(name): unit for name in re.findall(r'#include "(.*)"', unit.read_text())}
    return units


def main(arguments: list[str]) -> int:
    listing = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard", *arguments], text=True)
    files = [path for name in listing.split("\0") if (path := Path(name)).is_file()]
    # A case's header names its faulty lines by a comment on each, so no formatter may touch them.
    cpp = [path for path in files if path.suffix in (".cpp", ".h", ".cu") and path.parts[:2] != ("tests", "cases")]
    python = [path for path in files if path.suffix == ".py"]
    typed = [path for path in python if path.parts[0] != "tests"]
    units = write_tidy_database()

    commands: list[list[str | Path]] = [["clang-format-19", "--dry-run", "--Werror", *cpp]] if cpp else []
    commands += [[TOOLS / "ruff", "check", *python]] if python else []
    commands += [[TOOLS / "mypy", *typed]] if typed else []
    tidy: list[str | Path] = ["clang-tidy-22", "--quiet", "--config-file=.clang-tidy", "--extra-arg=-Wno-unknown-warning-option"]
    sources = [path for path in cpp if path.suffix == ".cpp"]
    for unit in sorted({units[path.resolve()] for path in sources if path.resolve() in units}):
        commands.append([*tidy, unit, "-p", BUILD / "lint"])
    for path in sources:
        if path.parts[0] == "bench":
            form = ["-DBENCH_OPENCL"] if path.stem == "opencl" else []
            commands.append([*tidy, path, "--", "-std=c++17", "-Ibench", f"-I{path.parent}", *form])
        elif path.resolve() not in units:
            print(f"{path} is not in this build, so clang-tidy skips it")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(not ok for ok in pool.map(lambda command: passes(*command), commands))
    print(f"lint: {len(commands) - failures} checks clean, {failures} not")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
