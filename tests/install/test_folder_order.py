"""A wrong include between folders fails the build."""

import shutil

import pytest
from user import ROOT, SETTINGS, run


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A configured copy of the source."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    toolkit = [f"-D{name}={SETTINGS[name]}" for name in ("CUDAEMU_NVCC", "CUDAEMU_TOOLKIT_INCLUDE")]
    options = ["-DCUDAEMU_BUILD_TESTS=OFF", "-DCUDAEMU_JIT=OFF", *toolkit]
    run("cmake", "-S", folder, "-B", folder / "build", "-G", SETTINGS["CMAKE_GENERATOR"], *options)
    run("cmake", "--build", folder / "build", "--target", "cudaemu_folder_order")
    return folder


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("ptx/isa/types.h", "emulator/common/lanes.h"),
        ("emulator/memory/allocation.h", "emulator/execution/warp.h"),
        ("analysis/ordering/clock.cpp", "analysis/checks/races/cell.h"),
        ("analysis/profile/profiler.cpp", "emulator/execution/warp.h"),
    ],
)
def test_a_wrong_include_fails_the_build(checkout, source, header):
    text = (checkout / source).read_text()
    (checkout / source).write_text(f'{text}#include "{header}"\n')
    status = 1 if SETTINGS["CMAKE_GENERATOR"] == "Ninja" else 2
    output = run("cmake", "--build", checkout / "build", "--target", "cudaemu_ptx", status=status)
    (checkout / source).write_text(text)
    assert f"{source} may not include {header}" in " ".join(output.split())
