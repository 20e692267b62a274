"""A pytest plugin that fails the test which causes a finding of cudaemu's. Without cudaemu it does nothing.

`cudaemu run pytest` loads it. Where a script starts pytest, pass `-p pytest_cudaemu`.
"""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Generator
from typing import Any

import pytest

_loaded: list[ctypes.CDLL] = []


def _library() -> ctypes.CDLL | None:
    """The launcher preloads it. A linked extension brings it at any time."""
    for name in () if _loaded else (None, "libcudaemu.so"):
        try:
            library = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
            library.cudaemu_end_test.restype = ctypes.c_char_p
        except (OSError, AttributeError):
            continue
        _loaded.append(library)
        break
    return _loaded[0] if _loaded else None


def _begin(item: pytest.Item) -> None:
    name = item.nodeid.replace("\0", "")
    os.environ["CUDAEMU_TEST"] = name  # For the processes that the test starts.
    if library := _library():
        library.cudaemu_begin_test(os.fsencode(name))


def _without_repeats(output: str, failure: str) -> str:
    """A finding is printed as it is made, so the test's captured output has it too."""
    for headline in re.findall(r"^cudaemu: .*", failure, re.MULTILINE):
        output = re.sub(rf"^{re.escape(headline)}\n(  .*\n)*", "", output, flags=re.MULTILINE)
    return output


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    _begin(item)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Set-up, the call and tear-down each answer for their own findings."""
    report = (yield).get_result()
    library = _library()
    failure = library.cudaemu_end_test() if library else None
    if report.when == "teardown":
        os.environ.pop("CUDAEMU_TEST", None)
    else:
        _begin(item)
    if failure is None:
        return
    text = failure.decode(errors="replace")
    sections = ((title, _without_repeats(output, text)) for title, output in report.sections)
    report.sections = [(title, output) for title, output in sections if output]
    if report.failed:
        report.sections.append(("cudaemu", text))
    else:
        report.outcome, report.longrepr = "failed", text
        vars(report).pop("wasxfail", None)
