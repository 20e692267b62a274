"""Gives each tensor an allocation of its own, unless the user has chosen an allocator."""

import ctypes
import os
from types import ModuleType
from typing import Any

import torch

from cudaemu import native

_allocator: Any = None


def install() -> None:
    global _allocator
    settings = os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "") + os.environ.get("PYTORCH_ALLOC_CONF", "")
    if "backend" in settings or os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING") == "1":
        return
    at = native.address_of
    _allocator = torch._C._cuda_customAllocator(at("cudaemu_torch_allocate"), at("cudaemu_torch_free"))
    _allocator.set_record_stream_fn(at("cudaemu_torch_record_stream"))
    _allocator.set_reset_fn(at("cudaemu_tensor_empty_cache"))
    _allocator.set_begin_allocate_to_pool(at("cudaemu_torch_begin_capture"))
    _allocator.set_end_allocate_to_pool_fn(at("cudaemu_torch_end_capture"))
    _allocator.set_release_pool(at("cudaemu_torch_release_graph"))
    current = ctypes.c_void_p.in_dll(ctypes.CDLL("libc10_cuda.so"), "_ZN3c104cuda20CUDACachingAllocator9allocatorE")
    replaced = current.value
    torch._C._cuda_changeCurrentAllocator(_allocator)
    native.complete_allocator(current.value, replaced)

    # PyTorch has no way for an allocator to give these.
    for answer, names in (
        (_statistics, ("_cuda_memoryStats", "_accelerator_getDeviceStats")),
        (_reset_peaks, ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats")),
        (_reset_sums, ("_cuda_resetAccumulatedMemoryStats", "_accelerator_resetAccumulatedStats")),
    ):
        for name in names:
            _answer_while_installed(name, answer)


def adapt_graph_trees(trees: ModuleType) -> None:
    """The graphs of `torch.compile` take PyTorch's own pool apart. With ours, the compiled code runs without them."""
    record = trees.cudagraphify_impl

    def record_if_possible(model: Any, *arguments: Any, **options: Any) -> Any:
        return model if _is_installed() else record(model, *arguments, **options)

    vars(trees)["cudagraphify_impl"] = record_if_possible


def _is_installed() -> bool:
    """The program may have put an allocator of its own in our place."""
    return _allocator is not None and torch._C._cuda_getAllocator() is _allocator


def _answer_while_installed(name: str, answer: Any) -> None:
    if original := getattr(torch._C, name, None):
        setattr(torch._C, name, lambda device: (answer if _is_installed() else original)(device))


def _statistics(device: int) -> dict[str, Any]:
    """A tensor counts as a segment of the large pool, with nothing reserved beside it."""
    count, requested, rounded = native.statistics(native.Client.PYTORCH, device)
    nothing = dict.fromkeys(count, 0)
    pooled = {
        **dict.fromkeys(("allocation", "segment", "active"), count),
        **dict.fromkeys(("allocated_bytes", "reserved_bytes", "active_bytes"), rounded),
        **dict.fromkeys(("inactive_split", "inactive_split_bytes"), nothing),
        "requested_bytes": requested,
    }
    return {
        **{name: {"all": each, "small_pool": nothing, "large_pool": each} for name, each in pooled.items()},
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), nothing),
        **dict.fromkeys(("num_alloc_retries", "num_ooms", "num_oom_rejections", "num_sync_all_streams"), 0),
        "num_device_alloc": count["allocated"],
        "num_device_free": count["freed"],
        "max_split_size": -1,
    }


def _reset_peaks(device: int) -> None:
    native.statistics(native.Client.PYTORCH, device, reset_peaks=True)


def _reset_sums(device: int) -> None:
    native.statistics(native.Client.PYTORCH, device, reset_sums=True)
