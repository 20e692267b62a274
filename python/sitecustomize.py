"""Python runs this as it starts, since the launcher puts this folder on its path.

It waits for the import of a client that cudaemu adapts, and otherwise does nothing. Then it runs the module of this name
that it hides, if there is one.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # `typing` would slow the start of every program.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# After each of these modules has run, it is given to that function.
ADAPTERS = {
    "cupy": ("cudaemu.cupy_memory", "adapt"),
    "jax._src.hardware_utils": ("cudaemu.jax_backend", "adapt"),
    "numba.cuda.compiler": ("cudaemu.numba_compiler", "adapt"),
    "numba.cuda.dispatcher": ("cudaemu.numba_compiler", "adapt_cache"),
    "torch": ("cudaemu.pytorch", "adapt"),
    "torch._inductor.cudagraph_trees": ("cudaemu.pytorch.memory", "adapt_graph_trees"),
    "torch.utils.cpp_extension": ("cudaemu.pytorch.extensions", "adapt"),
    "triton.runtime.jit": ("cudaemu.triton_cache", "adapt"),
}
HERE = os.path.dirname(os.path.realpath(__file__))


def import_own(name: str) -> ModuleType:
    """The wheel's package `cudaemu` has only the command, and a program may have put it before this folder."""
    from importlib import import_module

    import_module("cudaemu").__path__ = [os.path.join(HERE, "cudaemu")]
    return import_module(name)


class AdaptingFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ADAPTERS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name and ADAPTERS.get(name):
                adapter, function = ADAPTERS.pop(name)
                getattr(import_own(adapter), function)(module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def run_hidden_module() -> None:
    from importlib.machinery import PathFinder

    folders = [os.path.realpath(folder) for folder in sys.path]
    spec = PathFinder.find_spec(__name__, sys.path[folders.index(HERE) + 1 :])
    if spec is not None and spec.loader is not None:
        from importlib.util import module_from_spec

        sys.modules[__name__] = hidden = module_from_spec(spec)
        spec.loader.exec_module(hidden)


# Without a launcher, the library is not in the process. With nested ones, the innermost comes first.
is_first = not any(type(each).__name__ == "AdaptingFinder" for each in sys.meta_path)
if "CUDAEMU_LIBRARIES" in os.environ and is_first and sys.hexversion >= 0x030A0000:
    sys.meta_path.insert(0, AdaptingFinder())
run_hidden_module()
