"""Makes gdb's `step` at a kernel launch stop at the kernel's first line, in cudaemu's debugger.

    gdb -x cudaemu-gdb.py ./app

The program must be linked with -lcudaemu. `continue` in the kernel comes back to gdb, after the launch.
"""

from pathlib import Path

import gdb  # type: ignore[import-untyped,import-not-found,unused-ignore]

VARIABLE = "CUDAEMU_UNDER_GDB"
LONGEST_LAUNCH = 20  # In lines.


def is_at_launch() -> bool:
    """Whether the statement at the selected frame's line, which may span several lines, holds `<<<`."""
    try:
        place = gdb.selected_frame().find_sal()
        lines = Path(place.symtab.fullname()).read_text(errors="replace").split("\n") if place.symtab else []
    except (gdb.error, OSError):
        return False
    for line in reversed(lines[max(0, place.line - LONGEST_LAUNCH) : place.line]):
        code = line.split("//")[0]
        if ";" in code and line is not lines[place.line - 1]:
            break
        if "<<<" in code:
            return True
    return False


def ask_to_enter(wanted: bool) -> None:
    gdb.execute(f"set var *(int*)&cudaemuStepIntoLaunch = {int(wanted)}")


class StepIntoKernel(gdb.Command):  # type: ignore[misc,unused-ignore]
    """Runs before `step`. At a launch, it has `step` pass the generated stubs, and the kernel stop."""

    def __init__(self) -> None:
        super().__init__("cudaemu-before-step", gdb.COMMAND_RUNNING)
        self.skip: str | None = None
        gdb.events.stop.connect(self.on_stop)
        gdb.events.exited.connect(lambda _: self.stop_skipping())

    def invoke(self, _arguments: str, _from_terminal: bool) -> None:
        if self.skip or not is_at_launch():
            return
        if f"{VARIABLE}=".encode() not in Path(f"/proc/{gdb.selected_inferior().pid}/environ").read_bytes():
            print("cudaemu: to step into kernels, run the program again now that this script is loaded")
            return
        try:
            ask_to_enter(True)
        except gdb.error:
            print("cudaemu: to step into kernels, link the program with -lcudaemu")
            return
        gdb.execute("skip -rfunction .", to_string=True)
        self.skip = gdb.execute("info skip", to_string=True).splitlines()[-1].split()[0]

    def stop_skipping(self) -> None:
        if self.skip:
            gdb.execute(f"skip delete {self.skip}")
        self.skip = None

    def on_stop(self, _event: object) -> None:
        if self.skip:
            ask_to_enter(False)
        self.stop_skipping()


StepIntoKernel()
gdb.execute(f"set environment {VARIABLE} 1")
gdb.execute("define hook-step\ncudaemu-before-step\nend")
