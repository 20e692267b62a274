"""Makes JAX use the device, if its CUDA plugin is installed. What the user has set comes last, and so has its way."""

import os
from types import ModuleType

# Without lines, XLA's cubins hold no PTX. Times mean nothing here, so tuning would only be slow.
_FLAGS = "--xla_gpu_generate_line_info=true --xla_gpu_autotune_level=0"


def adapt(hardware: ModuleType) -> None:
    vars(hardware)["has_visible_nvidia_gpu"] = lambda: True  # It looks for the driver's files in /dev.
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if not flags or flags.startswith("--"):  # Otherwise it names a file.
        os.environ["XLA_FLAGS"] = f"{_FLAGS} {flags}"
    os.environ.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async")  # Each buffer then has its own bounds.
