"""Makes Numba compile with line information, which leaves its code as it is."""

import functools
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
