"""Gives each CuPy array an allocation of its own, unless the program goes on to choose an allocator."""

import ctypes
from types import ModuleType
from typing import Any

import cupy

from cudaemu import native

_OUT_OF_MEMORY = 2


class _Owner:
    """Frees the memory when its last array goes."""

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    def __del__(self, free: Any = native.free, client: int = native.Client.CUPY) -> None:
        free(client, self.pointer)  # The defaults outlive this module's names, as the interpreter ends.


class SeparateAllocations(cupy.cuda.MemoryPool):  # type: ignore[misc]
    """Answers for the default pool, but keeps nothing for reuse."""

    def malloc(self, size: int) -> Any:
        if size == 0:
            return super().malloc(0)
        limit = self.get_limit()
        pointer = ctypes.c_void_p()
        error = _OUT_OF_MEMORY
        if limit == 0 or self.used_bytes() + size <= limit:
            error = native.allocate(native.Client.CUPY, size, cupy.cuda.get_current_stream().ptr, ctypes.byref(pointer))
        if error == _OUT_OF_MEMORY:
            raise cupy.cuda.memory.OutOfMemoryError(size, self.used_bytes(), limit)
        if error != 0:
            raise cupy.cuda.runtime.CUDARuntimeError(error)
        address = pointer.value or 0
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, size, _Owner(address), cupy.cuda.get_device_id()), 0)

    def used_bytes(self) -> int:
        return native.statistics(native.Client.CUPY, cupy.cuda.get_device_id())[2]["current"]

    def total_bytes(self) -> int:
        return self.used_bytes()

    def free_all_blocks(self, stream: Any = None) -> None:
        native.empty_cache()


def adapt(module: ModuleType) -> None:
    pool = vars(module)["_default_memory_pool"] = SeparateAllocations()
    module.cuda.set_allocator(pool.malloc)
