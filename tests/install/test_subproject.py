"""cudaemu as FetchContent builds it, from a git repository of the files in the work tree."""

import os
import shutil
from pathlib import Path

import pytest
from user import BUILD, ROOT, SETTINGS, assert_finds_the_race, build_project, run


def commit_work_tree(repository):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run(*git, "init", "--bare", "--initial-branch=main", repository)
    for command in (["add", "--all"], ["commit", "--message=The work tree"]):
        run(*git, f"--git-dir={repository}", f"--work-tree={ROOT}", *command, cwd=ROOT)


def options_that_reuse_objects(source):
    """ccache knows a file by its path from the compiler's working folder, so the clone is laid out as the checkout is."""
    if shutil.which("ccache") is None or not BUILD.is_relative_to(ROOT):
        return []
    binary = source / BUILD.relative_to(ROOT)
    more = f"SOURCE_DIR;{source};BINARY_DIR;{binary};PATCH_COMMAND;mkdir;-p;{binary}"
    headers = Path(SETTINGS["CUDAEMU_TOOLKIT_INCLUDE"])
    if headers.is_relative_to(ROOT / ".toolkit"):
        more += f";COMMAND;ln;-s;{ROOT / '.toolkit'};.toolkit"
        headers = source / headers.relative_to(ROOT)
    launcher = f"env;-C;{binary};CCACHE_BASEDIR={source};ccache"
    return [f"-DMORE={more}", f"-DCUDAEMU_TOOLKIT_INCLUDE={headers}", f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}"]


@pytest.mark.skipif(SETTINGS["CMAKE_GENERATOR"] != "Ninja", reason="it would take a whole second build")
def test_fetch_content_finds_the_race(tmp_path):
    commit_work_tree(tmp_path / "cudaemu.git")
    same = ["CUDAEMU_WERROR", "CUDAEMU_SIMD_BUILDS", "CUDAEMU_ONLY_SIMD_BUILD"]
    options = [f"-D{name}={SETTINGS[name]}" for name in same if name in SETTINGS]
    options += [f"-DURL=file://{tmp_path}/cudaemu.git", "-DCUDAEMU_JIT=OFF", *options_that_reuse_objects(tmp_path / "fetched")]
    build = build_project(tmp_path / "project", *options)
    assert_finds_the_race(build)

    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
    assert "CMAKE_BUILD_TYPE:STRING=" + os.environ.get("CMAKE_BUILD_TYPE", "") + "\n" in (build / "CMakeCache.txt").read_text()
