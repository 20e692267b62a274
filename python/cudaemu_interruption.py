"""libcudaemu.so asks this, on a thread of its own, after a Ctrl-C that came while the device was busy.

It must not import `threading`, which would take this thread for the main one.
"""

import contextlib
import signal
import sys
import time
import traceback


def is_stuck(main: int) -> bool:
    """Python raises KeyboardInterrupt only once the main thread's call returns, which may wait for a kernel of any length."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler or hasattr(sys, "ps1"):
        return False
    frame = sys._current_frames()[main]
    position = frame.f_lasti
    time.sleep(0.5)
    handled: object = sys._current_exceptions()[main]
    if isinstance(handled[1] if isinstance(handled, tuple) else handled, KeyboardInterrupt):
        return False
    if sys._current_frames()[main] is not frame or frame.f_lasti != position:
        return False
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        print("Traceback (most recent call last):", file=sys.stderr)
        print(*traceback.format_stack(frame), "KeyboardInterrupt", sep="", file=sys.stderr, flush=True)
    return True
