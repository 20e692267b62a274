"""Races that an orderly run hides, each with a twin that is clean. The labels are model-labelled, from the PTX manual."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"

# The kind of each scenario's findings, and some words of their text.
WITHIN_LAUNCH = {
    "readBackAfterReadWait": ("global-race", "leave .read out"),
    "reduceIntoClearedOutput": ("global-race", "covers other memory"),
    "fetchOverPadding": ("shared-race", "need not see an ordinary write"),
    "fenceInBystander": ("shared-race", "move that proxy fence to just after the write"),
    "fenceOfOwnBlockOnly": ("shared-race", "covers other memory"),
    "narrowArrival": ("shared-race", ".release.cluster"),
    "narrowWait": ("shared-race", ".acquire.cluster"),
    "restrictedFenceAndGlobalData": ("global-race", "A barrier lies between them"),
    "lastArrivalFindsNobody": ("invalid-address", "may have exited"),
    "storeBeforeOthersStart": ("invalid-address", "may not have started"),
    "arrivesButDoesNotWait": ("invalid-address", "may have exited"),
    "ownerPollsItsCounter": ("invalid-address", "may have exited"),
    "mbarrierUsedAtOnce": ("invalid-sync", "initialis"),
    "mapNotReleased": ("global-race", "tensormap::generic.release"),
    "mapNotAcquired": ("global-race", "tensormap::generic.acquire"),
    "otherMapAcquired": ("global-race", "on this map"),
    "mapChangedUnderCopy": ("global-race", "still be reading its tensor map"),
    "readOnlyLoadInSecondSweep": ("global-race", "read-only cache"),
    "textureOfOwnOutput": ("global-race", "read-only cache"),
    "volatileMaximum": ("global-race", "an update can be lost"),
    "ticketLock": ("global-race", "an update can be lost"),
    "volatileReductionOfTwoWarps": ("shared-race", "pass data between warps"),
    "volatileDataThroughCall": ("shared-race", "pass data between warps"),
    "valueThatIsItsOwnFlag": ("shared-race", "pass data between warps"),
    "ringWithoutAliasFence": ("global-race", "fence.proxy.alias"),
}
BETWEEN_LAUNCHES = {
    "triggerWithoutFence": "has not waited for it",
    "neitherTriggersNorWaits": "has not waited for it",
    "followsLibraryCall": "before cublasScopy",
    "readOnlyLoadAfterWait": "read-only cache",
    "overwritesInputBeforeWait": "has not waited for it",
    "reachesTwoKernelsBack": "has not waited for it",
    "waitInOneThread": "has not waited for it",
    "capturedDependentLaunch": "has not waited for it",
    "launchCompletionEdge": "has not waited for it",
    "programmaticEvent": "has not waited for it",
    "waitsForTheChunkBefore": "no flag or lock orders",
    "signalKernelComesFirst": "nothing orders them",
    "takesTheOtherLock": "no flag or lock orders",
    "streamWaitsForEarlyFlag": "nothing orders them",
    "streamSetsFlagBeforeFill": "nothing orders them",
    "persistentKernelAnswersEarly": "nothing orders them",
    "atomicsOfTwoDevices": "use system scope",
    "constantSlotRefilled": "byte 252 of the 512-byte __constant__ variable",
    "fillWrapsRoundRing": "Both touch byte 0 ",
}
SCENARIOS = [("within_launch.cu", name, *rest) for name, rest in WITHIN_LAUNCH.items()] + [
    ("between_launches.cu", name, "stream-race", words) for name, words in BETWEEN_LAUNCHES.items()
]


def build(launcher, name):
    digest = hashlib.sha256((PROGRAMS / name).read_bytes() + (PROGRAMS / "pairs.h").read_bytes()).hexdigest()[:12]
    program = launcher.resolve().parents[1] / "tests/cache/pairs" / f"{Path(name).stem}-{digest}"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-gencode", "arch=compute_90a,code=compute_90a", "-cudart", "shared", "-lineinfo", "-lcuda", "-lcublas"]
        subprocess.run(["nvcc", PROGRAMS / name, *flags, "-o", program], check=True)
    return program


@pytest.mark.parametrize("engine", ["interpreter", "jit"])
@pytest.mark.parametrize(("source", "name", "kind", "words"), SCENARIOS, ids=[row[1] for row in SCENARIOS])
def test_the_bug_is_found_and_its_twin_is_clean(cudaemu, launcher, tmp_path, engine, source, name, kind, words):
    options = ["--engine", engine, "--fail-on", "warning", "--set", "executive.deviceCount=2", "--report", "out.json"]
    twin = cudaemu("run", *options, build(launcher, source), name, "twin")
    if engine == "jit" and twin.returncode == 2:
        pytest.skip("this build has no JIT")
    assert (twin.returncode, twin.stdout) == (0, "cudaSuccess\n"), twin.stderr
    bug = cudaemu("run", *options, build(launcher, source), name, "bug")
    findings = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert {(finding["kind"], finding["severity"]) for finding in findings} == {(kind, "error")}, bug.stderr
    assert words in bug.stderr


def test_a_flag_that_a_fill_sets_is_only_a_warning(cudaemu, launcher):
    program = build(launcher, "between_launches.cu")
    assert cudaemu("run", "--fail-on", "warning", program, "fillSetsFlag", "twin").returncode == 0
    result = cudaemu("run", program, "fillSetsFlag", "bug")
    assert result.returncode == 0
    assert "use cuStreamWriteValue32()" in result.stderr
