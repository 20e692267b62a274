"""cudaemu as it is installed, moved and packaged."""

import os
import re
import shlex
import shutil

import pytest
from user import BUILD, RACE, ROOT, assert_finds_the_race, build_project, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def project(prefix):
    return build_project(prefix.parent / "project", f"-DCMAKE_PREFIX_PATH={prefix}")


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_find_package_finds_the_race(project):
    assert_finds_the_race(project)


def test_pkg_config_finds_the_race(prefix, project, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "cudaemu", env=environment))
    run("nvcc", project / "CMakeFiles/code.dir/scalar_product.cu.o", "-o", tmp_path / "app", *flags)
    assert RACE.search(run(tmp_path / "app", "--racy", status=66))
    assert run(prefix / "bin/cudaemu", "--version") == "cudaemu " + run("pkg-config", "--modversion", "cudaemu", env=environment)


def test_nothing_is_loaded_from_the_build(prefix, project):
    engine = "jit" if (BUILD / "lib/cudaemu/jit.so").exists() else "auto"
    loaded = run(prefix / "bin/cudaemu", "run", "--engine", engine, project / "plain", env=os.environ | {"LD_DEBUG": "files"})
    assert f"{prefix}/lib/libcudaemu.so" in loaded and f"{BUILD}/lib" not in loaded
    assert (f"{prefix}/lib/cudaemu/jit.so" in loaded) == (engine == "jit")
    for path in prefix.glob("lib/*/**/*"):
        assert path.resolve().is_relative_to(prefix)
        assert path.suffix not in (".cmake", ".pc") or not re.search(rf"(?<![\w}}.]){re.escape(str(ROOT))}\b", path.read_text())


def test_nvcc_is_looked_for_where_it_runs(prefix):
    said = run(prefix / "bin/cudaemu", "doctor", env={"PATH": "/nowhere"})
    assert "nvcc is /usr/local/cuda/bin/nvcc" in said or "there is no nvcc" in said
    assert "put nvcc on the path" in run(prefix / "bin/cudaemu", "nvcc", env={"CUDAEMU_NVCC": "/nowhere/nvcc"}, status=2)


def test_all_of_nvidias_names_are_links_to_our_library(prefix):
    theirs = [path for path in prefix.rglob("*") if re.match(r"lib(cu|nv)|cuda[_.]|nvcc", path.name)]
    assert len(theirs) > 2 and {path.resolve() for path in theirs} == {prefix / "lib/libcudaemu.so"}


def test_the_man_page_has_the_commands_and_options_of_the_help(prefix):
    page = (prefix / "share/man/man1/cudaemu.1").read_text().replace("\\-", "-")
    help_ = run(prefix / "bin/cudaemu", "--help")
    name = r"(cudaemu \w+|--[\w-]+)"
    documented = set(re.findall(rf'^\.TP\n\.BI? "?{name}', page, re.MULTILINE)) - {"--help", "--version"}
    assert documented == set(re.findall(rf"^  {name}", help_, re.MULTILINE)) > {"cudaemu run", "--engine"}


@pytest.mark.skipif(shutil.which("dpkg-shlibdeps") is None, reason="this system makes no Debian packages")
def test_the_packages_hold_the_installation(prefix, project, tmp_path):
    quickly = ["-G", "DEB;TZST", "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"]  # gzip would take most of the time.
    run("cpack", "--config", BUILD / "CPackConfig.cmake", *quickly, cwd=tmp_path)
    [deb] = tmp_path.glob("cudaemu_*_amd64.deb")
    assert "libzstd1" in run("dpkg-deb", "--field", deb, "Depends")
    run("dpkg-deb", "--extract", deb, tmp_path / "deb")
    (tmp_path / "tar").mkdir()
    run("cmake", "-E", "tar", "xf", *tmp_path.glob("*.tar.zst"), cwd=tmp_path / "tar")
    for unpacked in [tmp_path / "deb/usr", next((tmp_path / "tar").iterdir())]:
        assert files_in(unpacked) == files_in(prefix) > {"share/doc/cudaemu/LICENSE", "share/doc/cudaemu/NOTICE"}
        assert RACE.search(run(unpacked / "bin/cudaemu", "run", project / "plain", "--racy", status=66))
