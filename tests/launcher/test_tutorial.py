"""Follows docs/tutorial.md as a reader would, with the page's own program, edit and commands."""

import os
import re
import subprocess
from pathlib import Path

PAGE = (Path(__file__).resolve().parents[2] / "docs/tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def commands_in(transcript):
    return re.findall(r"^\$ (.*)", transcript, re.MULTILINE)


def replay(transcript, launcher, folder):
    """What a terminal shows for each command. One that fails must be followed by `echo $?`."""
    environment = {**os.environ, "PATH": f"{launcher.resolve().parent}:{os.environ['PATH']}", "NO_COLOR": "1"}
    status = 0
    for command in commands_in(transcript):
        if command == "echo $?":
            yield f"$ {command}\n{status}\n"
            status = 0
            continue
        assert status == 0, "the page hides a failure"
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 300}
        result = subprocess.run(command, shell=True, cwd=folder, env=environment, **options)
        status = result.returncode
        yield f"$ {command}\n{result.stdout}"
    assert status == 0, "the page hides a failure"


def patched(text, diff):
    lines = diff.splitlines(keepends=True)
    before, after = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert text.count(before) == 1
    return text.replace(before, after)


def test_the_tutorial_is_true(launcher, tmp_path):
    source = tmp_path / re.search(r"Save this as `(.*?)`", PAGE)[1]
    assert [language for language, _ in BLOCKS] == ["cuda", "console", "diff", "console", "console", "console", "yaml"]
    for language, text in BLOCKS:
        if language == "cuda":
            source.write_text(text)
        elif language == "diff":
            source.write_text(patched(source.read_text(), text))
        elif language == "console":
            assert "".join(replay(text, launcher, tmp_path)) == text


def test_the_workflow_runs_commands_that_the_page_has_tried():
    steps = re.findall(r"- run: (cudaemu .*)", PAGE)
    assert steps and set(steps) <= set(commands_in(PAGE))
