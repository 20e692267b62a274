"""Makes `torch.utils.cpp_extension` build with PTX and line information."""

from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any


def adapt(builder: ModuleType) -> None:
    # The launcher wraps nvcc, which Ninja cannot see. With another command, it builds again what was built without us.
    builder.COMMON_NVCC_FLAGS.append("-D__CUDAEMU__")
    if builder.CUDA_HOME is None:
        _use_toolkit_from_wheels(builder)


def _use_toolkit_from_wheels(builder: ModuleType) -> None:
    wheels = find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or []
    nvcc = next((file for folder in folders for file in Path(folder).glob("cu*/bin/nvcc")), None)
    if nvcc is None:
        return
    home = nvcc.parents[1]
    # Wheels hold no links, so the runtime has only its full name.
    runtime = next(home.glob("lib/libcudart.so.*")).name
    link_flags, extension = builder._prepare_ldflags, builder.CUDAExtension

    def flags_with_runtime(*arguments: Any, **options: Any) -> list[str]:
        return [f"-l:{runtime}" if flag == "-lcudart" else flag for flag in link_flags(*arguments, **options)]

    def extension_with_runtime(*arguments: Any, **options: Any) -> Any:
        made = extension(*arguments, **options)
        made.libraries = [f":{runtime}" if name == "cudart" else name for name in made.libraries]
        return made

    vars(builder).update(CUDA_HOME=str(home), _prepare_ldflags=flags_with_runtime, CUDAExtension=extension_with_runtime)
