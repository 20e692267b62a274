"""The configuration reader, through `cudaemu config`."""

import json
import os
from pathlib import Path

import pytest

SHIPPED = Path(__file__).resolve().parents[2] / "configure.json"

OCELOT = """{
\tocelot: "ocelot",
\ttrace: { memoryChecker: False, raceDetector: { enabled: True, ignoreIrrelevantWrites: false, }, },
\texecutive: { devices: [emulated, llvm], port: 2011, workerThreadLimit: 3 },
}"""


def settings(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.split("\n", 1)[1])


def test_the_shipped_file_shows_every_default(cudaemu):
    assert json.loads(SHIPPED.read_text()) == settings(cudaemu("config")) == settings(cudaemu("config", "--config", SHIPPED))


def test_a_file_as_people_save_it(cudaemu, tmp_path):
    text = '\ufeff// mine\r\n{ /* "a": { */ "executive": {\r\n\t"seed": 7.0, // é\r\n},\r\n} // end'
    (tmp_path / "configure.json").write_bytes(text.encode())
    assert settings(cudaemu("config"))["executive"]["seed"] == 7


def test_options_beat_the_named_file_which_beats_the_folders(cudaemu, tmp_path):
    for seed, name in enumerate(["configure.ocelot", "configure.json", "named.json", "given.json"]):
        (tmp_path / name).write_text(f'{{"executive": {{"seed": {seed}}}}}')

    def seed(*options, **environment):
        return settings(cudaemu("config", *options, env=os.environ | environment))["executive"]["seed"]

    assert seed() == 1
    assert seed(CUDAEMU_CONFIG="named.json") == 2
    assert seed("--config", "given.json", CUDAEMU_CONFIG="named.json") == 3
    assert seed("--seed", "4", "--config", "given.json") == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{\n "trace": {}\n  "report": {} }', "configure.json:3:3: syntax error"),
        (b'{"trace": {', "configure.json:1:12: the text ends too soon"),
        (b'{"trace": {},\n"trace": {}}', 'configure.json:2:1: the key "trace" is given twice'),
        (b'{"trace": {"raceDetecter": {}}}', "unknown key trace.raceDetecter; the nearest valid one is trace.raceDetector"),
        (b'{"report": {"seed": 1}}', "the nearest valid one is executive.seed"),
        (b'{"report": {"haltOnFirst": "yes"}}', 'report.haltOnFirst must be true or false, not "yes"'),
        (b'{"executive": {"seed": 1.5}}', "executive.seed must be a whole number"),
        (b'{"trace": {"raceDetector": false}}', "set trace.raceDetector.enabled"),
        (b'{"trace": {"x86Trace": 1}}', "trace.x86Trace must be true, false or an object"),
        (b'{"trace": {"x86Trace": {"maxBlock": 1}}}', "the nearest valid one is trace.x86Trace.maxBlocks"),
        (b'{"trace": {"accelSimTrace": {"kernels": "("}}}', "trace.accelSimTrace.kernels must be a regular"),
        (b'{"trace": {"plugins": [{"arguments": "x"}]}}', "trace.plugins must be a list of up to 6 paths"),
        ('{"trace": {}}'.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_explained(cudaemu, tmp_path, text, message):
    (tmp_path / "configure.json").write_bytes(text)
    result = cudaemu("run", "touch", "ran")
    assert (result.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        ["--threads", "many"],
        ["--checks", "all"],
        ["--checks", ""],
        ["--report", "a.txt"],
        ["--seeds", "1"],
        ["--config", "--quiet"],
    ],
)
def test_a_bad_option_is_refused(cudaemu, options):
    assert cudaemu("run", *options, "true").returncode == 2


@pytest.mark.parametrize("value", ["trace", "set", "", "-"])
def test_a_value_may_look_like_an_option(cudaemu, value):
    assert settings(cudaemu("config", "--check-kernels", value, "--quiet"))["trace"]["checkKernels"] == value


def test_a_command_has_help(cudaemu):
    assert cudaemu("run", "--help").stdout == cudaemu("report", "-h").stdout == cudaemu("--help").stdout != ""
    assert cudaemu("run", "--quiet", "printf", "%s", "--help").stdout == "--help"


@pytest.mark.parametrize("text", ['{"compiler": "gcc"}', "[1]", "not: json"])
def test_another_tools_file_draws_a_note(cudaemu, tmp_path, text):
    (tmp_path / "configure.json").write_text(text)
    result = cudaemu("config")
    assert settings(result) == json.loads(SHIPPED.read_text())
    assert "another tool's" in result.stderr
    assert cudaemu("config", "--config", "configure.json").returncode == 2


def test_ocelots_dialect(cudaemu, tmp_path):
    (tmp_path / "configure.ocelot").write_text(OCELOT)
    result = cudaemu("config")
    trace = settings(result)["trace"]
    assert (trace["memoryChecker"]["enabled"], trace["raceDetector"]["ignoreIrrelevantWrites"]) == (False, False)
    assert settings(result)["executive"]["workerThreadLimit"] == 3
    assert result.stderr.splitlines() == [
        "cudaemu: note: configure.ocelot has keys that mean nothing here: ocelot, executive.devices, executive.port"
    ]


def test_the_first_releases_file_is_read(cudaemu):
    done = cudaemu("config", "--config", Path(__file__).parent / "programs/first-release.json")
    assert (done.returncode, done.stderr, '"floatChecker"' in done.stdout) == (0, "", True)
