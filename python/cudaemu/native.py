"""The functions of libcudaemu.so for Python clients, from ocelot_like/libraries/python."""

import ctypes
import enum
import functools
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from typing import Any, NoReturn

_process = ctypes.CDLL(None)
# Calls that never wait need not give up the interpreter's lock.
_process_with_lock = ctypes.PyDLL(None)


def address_of(name: str) -> int:
    return ctypes.cast(getattr(_process, name), c_void_p).value or 0


def _declare(name: str, result: Any, *parameters: Any, waits: bool = True) -> Callable[..., Any]:
    function = getattr(_process if waits else _process_with_lock, name)
    function.restype, function.argtypes = result, parameters
    return function  # type: ignore[no-any-return]


class Client(enum.IntEnum):
    PYTORCH = 0
    CUPY = 1


class Use(enum.IntEnum):
    """As `TensorRanges::Use`."""

    MOVED = 0
    INPUT = 1
    WRITTEN = 2
    UPDATED = 3
    HOLE = 4


Replay = ctypes.CFUNCTYPE(None, c_uint64, c_void_p, c_void_p)

allocate = _declare("cudaemu_tensor_allocate", c_int, c_uint8, c_size_t, c_void_p, c_void_p)
free = _declare("cudaemu_tensor_free", None, c_uint8, c_void_p)
empty_cache = _declare("cudaemu_tensor_empty_cache", None)
complete_allocator = _declare("cudaemu_torch_complete_allocator", None, c_void_p, c_void_p)
await_rest = _declare("cudaemu_await_rest", None)
_refuse = _declare("cudaemu_operator_refuse", None, c_char_p)
begin = _declare("cudaemu_operator_begin", c_void_p, c_void_p, c_void_p, c_void_p)
locate = _declare("cudaemu_operator_locate", c_void_p, c_void_p, c_void_p, c_uint64, c_uint64, c_void_p, waits=False)
has_holes = _declare("cudaemu_has_holes", c_bool, c_void_p, c_size_t, waits=False)
flag_holes = _declare("cudaemu_flag_holes", None, c_uint64, c_uint64, c_uint64, c_void_p)
fail_assertion = _declare("cudaemu_operator_assert", None, c_void_p, c_char_p)
end = _declare("cudaemu_operator_end", None, c_void_p, c_void_p, c_size_t)
capture = _declare("cudaemu_operator_capture", c_int, c_void_p, c_uint64, Replay)
replayed = _declare("cudaemu_operator_replayed", None, c_void_p, c_void_p, c_size_t)
_statistics = _declare("cudaemu_tensor_statistics", None, c_uint8, c_int, c_void_p, c_bool, c_bool)
_duplicate = _declare("strdup", c_void_p, c_char_p)


@functools.cache
def lasting(text: str) -> int:
    """The address of a C string that outlives the interpreter."""
    return int(_duplicate(text.encode()))


def refuse(what: str) -> NoReturn:
    """Makes the run incomplete."""
    reason = f"{what}, which has neither PTX nor a kernel for the CPU; avoid it in this run"
    _refuse(reason.encode())
    raise RuntimeError(f"cudaemu: {reason}")


def statistics(client: Client, device: int, reset_peaks: bool = False, reset_sums: bool = False) -> list[dict[str, int]]:
    """Of the number of allocations, of their bytes, and of their bytes as a pool rounds them."""
    rows = (c_uint64 * 4 * 3)()
    _statistics(client, device, rows, reset_peaks, reset_sums)
    return [dict(zip(("current", "peak", "allocated", "freed"), row, strict=True)) for row in rows]
