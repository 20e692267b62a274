"""The `cudaemu` command of a wheel, and `python -m cudaemu`. It becomes the real launcher."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Under a launcher, this is the copy in lib/cudaemu/python.
    prefix = next(folder for folder in Path(__file__).resolve().parents if (folder / "lib/libcudaemu.so").exists())
    for nvcc in prefix.parent.glob("nvidia/cu*/bin/nvcc"):
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + str(nvcc.parent)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(prefix / "bin/cudaemu", ["cudaemu", *sys.argv[1:]])


if __name__ == "__main__":
    main()
