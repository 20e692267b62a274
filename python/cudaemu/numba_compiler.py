"""Makes Numba compile with line information, which leaves its code as it is."""

import functools
import os
from types import ModuleType
from typing import Any


def adapt(compiler: ModuleType) -> None:
    compile_cuda = compiler.compile_cuda

    @functools.wraps(compile_cuda)
    def compile_with_lines(*arguments: Any, **options: Any) -> Any:
        if "lineinfo" in options and not options.get("debug"):
            options["lineinfo"] = True
        return compile_cuda(*arguments, **options)

    vars(compiler)["compile_cuda"] = compile_with_lines


def adapt_cache(dispatcher: ModuleType) -> None:
    """Without the file in its key, `cache=True` would bring back code that has no lines, or those of another folder."""
    key_of_code = dispatcher.CUDACache._index_key

    def index_key(cache: Any, *arguments: Any) -> Any:
        return (*key_of_code(cache, *arguments), ("cudaemu", os.path.abspath(cache._py_func.__code__.co_filename)))

    dispatcher.CUDACache._index_key = index_key
