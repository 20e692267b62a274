"""What a user does with cudaemu, once it is installed or fetched."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUDAEMU", ROOT / "build/bin/cudaemu")).parents[1]
SETTINGS = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
RACE = re.compile(r"shared-memory race on partial\[1\].*partial\[t\] = sum;.*launched at scalar_product.cu:\d+", re.DOTALL)


def run(*command, status=0, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options)
    assert done.returncode == status, done.stdout[-5000:]
    return done.stdout


def build_project(folder, *options):
    shutil.copytree(ROOT / "tests/install/project", folder)
    for name in ("scalar_product.cu", "sample.h"):
        shutil.copy(ROOT / "sdk_samples" / name, folder)
    compilers = [f"-DCMAKE_CUDA_COMPILER={SETTINGS['CUDAEMU_NVCC']}", f"-DCMAKE_CXX_COMPILER={SETTINGS['CMAKE_CXX_COMPILER']}"]
    generator = ["-G", SETTINGS["CMAKE_GENERATOR"], "-DCMAKE_CUDA_ARCHITECTURES=90-virtual"]
    run("cmake", "-S", folder, "-B", folder / "build", *compilers, *generator, *options)
    run("cmake", "--build", folder / "build", "--parallel", "2")
    return folder / "build"


def assert_finds_the_race(build):
    run("ctest", "--output-junit", "results.xml", cwd=build, status=8)
    tests = {test.get("name"): test for test in ElementTree.parse(build / "results.xml").iter("testcase")}
    passed = {name for name, test in tests.items() if test.get("status") == "run"}
    assert passed == {"linked.fixed", "checked.fixed", "unchecked.racy"}
    assert set(tests) - passed == {"linked.racy", "checked.racy"}
    for name in set(tests) - passed:
        assert RACE.search(tests[name].findtext("system-out"))
