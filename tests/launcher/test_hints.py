"""What findings say, and that their hints mend the bugs."""

import json
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent / "programs/hints.cu"
LINE = {mark[1]: n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if (mark := re.search(r"// @(\S+)", line))}


@pytest.fixture(scope="module")
def program(launcher, tmp_path_factory):
    path = tmp_path_factory.mktemp("hints") / "hints"
    subprocess.run([launcher, "nvcc", "-std=c++17", "-arch=compute_90", SOURCE, "-o", path], check=True)
    return path


@pytest.fixture
def check(cudaemu, program, tmp_path):
    """Gives what a run says, and its findings."""

    def run(names, *options):
        done = cudaemu("run", "--report=out.json", "--set", "executive.multiprocessors=2", *options, program, *names.split())
        return done.stderr, json.loads((tmp_path / "out.json").read_text())["findings"]

    return run


# A bug, what its report says, and what it must not.
HINTS = [
    ("lanes", r"hint: put __syncwarp\(\) between the read and the write", "different warps"),
    ("warps", r"hint: put __syncthreads\(\) between the read and the write\n", "__syncwarp"),
    ("rounds", f"line {LINE['skipped']} was skipped(?s:.*)between the read and the next round's write", "__syncwarp"),
    ("one-line", r"hint: put __syncthreads\(\) between the write and the read", "round"),
    ("host-function", "hint: .*put it in one stream with the call", "Synchronize"),
    ("in-place", "hint: .*does not clear memory", "other parts"),
    ("warp-barrier", f"warp barrier at line {LINE['warp-barrier']} holds only one", r"put __syncwarp"),
    ("update", "hint: .*atomicAdd", "fence"),
    (
        "no-fences",
        f"before the atomic at line {LINE['signal']}, and another after the atomic at line {LINE['look']}",
        "later launch",
    ),
    ("no-release", rf"hint: put __threadfence\(\) before the atomic at line {LINE['signal']}\n", "after the"),
    ("no-acquire", rf"hint: put __threadfence\(\) after the atomic at line {LINE['look']}\n", "hint.*before"),
    ("narrow-fence", f"scope of the fence at line {LINE['fence']}", "hint: put"),
    ("group-short", f"wait at line {LINE['wait']} .* 1 group short(?s:.*)leave 1, not 2", "hint: (put|wait)"),
    ("uncommitted", r"hint: put __pipeline_commit\(\)", "short"),
    ("waited-alone", rf"hint: put __syncthreads\(\).* after (that wait|the wait at line {LINE['wait']})", "not waited"),
    ("relaxed", f"arrival at line {LINE['arrive']} is relaxed(?s:.*).release in place", "__syncthreads"),
    ("arrivals", "32 of its 64 arrivals(?s:.*)hint: .* 32 here", "bytes|locks"),
    ("bytes", "expects 512 bytes, and 256 bytes were delivered", "hint.*arriv"),
    ("resident", "Of 5 blocks launched, 4 are resident(?s:.*)at most the 4", "mbarrier|lock is"),
    ("grid", "not cooperative(?s:.*)cudaLaunchCooperativeKernel", "trap"),
    ("overflow", "index -2144967296 of a 4400000000-byte(?s:.*)hint: .*overflows", "host pointer"),
    ("unsigned", "2048-byte(?s:.*)hint: a negative index", "host pointer"),
    ("shared-elements", "hint: .*third parameter is in bytes, not in elements", "array's size"),
    ("shared-short", "hint: .*third parameter", "in elements"),
    ("copy-elements", "first 64 of its 256 bytes.*not in elements", "cudaMemset"),
    ("copy-short", "hint: .*size of the copy", "in elements|cudaMemset"),
    ("copy-long", "hint: allocate more or copy less", "in elements"),
]


@pytest.mark.parametrize(("name", "says", "never"), HINTS, ids=[row[0] for row in HINTS])
def test_a_hint_fits_the_evidence_and_mends_the_bug(check, name, says, never):
    text, findings = check(name)
    words = re.sub(r"(?m)^  (block|thread) .*hints.cu.*\n", "", text)
    assert findings and re.search(says, words) and not re.search(never, words), text
    assert check(f"{name} mended")[1] == []


def test_stronger_evidence_replaces_weaker(check):
    text, [finding] = check("warps")
    assert (text.count("race on cell"), finding["between"]) == (1, "warps")
    assert max(site["thread"][0] for site in finding["sites"][:2]) >= 32


def test_a_finding_in_a_graph_has_the_capture_and_the_launch(check):
    text, _ = check("graph")
    assert f"captured in a graph at hints.cu:{LINE['capture']} " in text
    assert f"the graph was launched at hints.cu:{LINE['replay']} " in text


def test_a_refused_launch_shows_its_own_line(check):
    assert re.findall(r"hints.cu:(\d+)", check("refused")[0]) == [str(LINE["refused"])]


@pytest.mark.parametrize("name", ["long-name", "mangled"])
def test_a_long_name_is_shortened(check, name):
    text, _ = check(name)
    assert text.startswith("cudaemu: out-of-bounds write in longName<...>(), block") and "_Z" not in text


def test_a_symbol_of_any_length_is_known_by_its_name(check, tmp_path):
    assert "1 launch checked" in check("mangled", "--check-kernels", "longName<List<0, 1000>")[0]
    (tmp_path / "known.json").write_text('{"suppressions": [{"kernel": "void longName<*List<69, 1069>*"}]}')
    assert check("mangled", "--suppressions", "known.json")[1] == []


def test_without_lines_an_unrolled_loop_is_one_finding(cudaemu, tmp_path):
    (tmp_path / "app.cu").write_text("""__global__ void fill(int* out) {
          for (int n = 0; n < 6; ++n) out[32 * n + 8] = n;
        }
        int main() { int* out; cudaMalloc(&out, 4); fill<<<1, 1>>>(out); }""")
    subprocess.run(["nvcc", "-arch=compute_90", "-cudart", "shared", "app.cu", "-o", "app"], cwd=tmp_path, check=True)
    text = cudaemu("run", "./app").stderr
    assert "1 finding\n" in text and "the finding in fill() also happens at `st.global" in text


def test_one_line_is_one_finding(check, cudaemu, tmp_path):
    text, [finding] = check("instances")
    assert f"the finding at hints.cu:{LINE['load']} also happens in overrun<float>()" in text
    assert (finding["count"], len(finding["variants"])) == (2, 1)
    cudaemu("report", "out.json", "--write-suppressions", "all.json")
    (tmp_path / "one.json").write_text('{"suppressions": [{"kernel": "overrun<int>"}]}')
    left = cudaemu("report", "out.json", "--suppressions", "one.json")
    assert (left.returncode, "overrun<int>()," in left.stderr, "in overrun<float>()," in left.stderr) == (66, False, True)
    assert check("instances", "--suppressions", "all.json")[1] == []
    assert [each["kernel"].split("(")[0] for each in check("instances", "--suppressions", "one.json")[1]] == [
        "void overrun<float>"
    ]


LONG = "longName<" + ", ".join(f"List<{n}, {1000 + n}>" for n in range(6)) + " >"


# As the first release wrote them, or would have matched them.
@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("refused", {"kind": "api-misuse", "kernel": "twice", "function": "twice", "file": "programs/hints.cu"}),
        ("grid", {"kind": "assert", "message": "trap in gridWide(), block (*"}),
        ("long-name", {"kernel": LONG, "function": LONG, "message": f"out-of-bounds write in {LONG}(), block (0,0,0)"}),
        ("mangled", {"kernel": "_Z8longName*", "function": "_Z8longName*"}),
        ("graph", {"kind": "out-of-bounds", "kernel": "twice", "function": "runGraph"}),
    ],
)
def test_a_released_suppression_still_matches(check, tmp_path, name, rule):
    (tmp_path / "known.json").write_text(json.dumps({"version": 1, "suppressions": [rule]}))
    text, findings = check(name, "--suppressions", "known.json")
    assert (findings, " suppressed" in text) == ([], True)
