"""Puts our kernels in the place of PyTorch's own for the CUDA device.

They are in the dispatcher's table, so they serve every thread and every caller, C++ too, below autograd, autocast and the
other modes.
"""

import atexit
import ctypes
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from cudaemu import native
from cudaemu.pytorch import facts
from cudaemu.pytorch.calls import perform
from cudaemu.pytorch.operators import Operator, family_of, listed
from cudaemu.pytorch.substitutes import SUBSTITUTES
from cudaemu.pytorch.tensors import View

_Key = torch._C.DispatchKey
# The caller has been through these layers already, so they must not see our own work.
_LAYERS = functools.reduce(
    torch._C.DispatchKeySet.add,
    (_Key.AutogradFunctionality, _Key.AutogradOther, _Key.AutogradNestedTensor, _Key.ADInplaceOrView, _Key.AutocastCPU)
    + (_Key.AutocastCUDA, _Key.PythonTLSSnapshot, _Key.FuncTorchDynamicLayerFrontMode, _Key.FuncTorchDynamicLayerBackMode),
    torch._C.DispatchKeySet(_Key.Python),
)
_CPU_KEY = torch._C.DispatchKeySet(_Key.CPU)

_operator = functools.cache(Operator)


def register() -> Any:
    """Gives the library that holds them."""
    library = torch._C._dispatch_library("IMPL", "aten", "")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is overridden.
        for name, key, body in _taken_over():
            library.impl(name, key, functools.partial(_kernel, body, name))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # Its end would put PyTorch's own kernels back.
    _hide_from_dynamo(_kernel)
    return library


def adapt_device_calls() -> None:
    _finish_replays_before_returning()
    torch._C._cuda_sleep = lambda _cycles: None  # Its kernel only passes the time.


def _taken_over() -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """Each operator's name, with a dispatch key and what is to run there."""
    for name in _registered_for("CUDA"):
        if family_of(name) in facts.SCALED_PRODUCTS and hasattr(torch.library, "get_kernel"):
            yield name, "CUDA", functools.partial(_multiply_scaled, torch.library.get_kernel(f"aten::{name}", "CUDA"))
        elif _launches_kernels(name):
            yield name, "CUDA", _run if _runs_on_cpu(name) else _refuse
    for key, families in ("SparseCUDA", facts.SPARSE), ("SparseCsrCUDA", facts.SPARSE), ("NestedTensorCUDA", facts.NESTED):
        yield from ((name, key, _run) for name in _registered_for(key) if family_of(name) in families)
    yield from ((name, "CUDA", _run) for name in facts.COMPOSITES)
    yield "copy_", "CUDA", _copy


def _registered_for(key: str) -> list[str]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return [name.removeprefix("aten::") for name in names if name.startswith("aten::")]


def _launches_kernels(name: str) -> bool:
    packet, _, overload = name.partition(".")
    if family_of(name) in facts.LEFT_ALONE or (packet in facts.PRODUCTS and overload.startswith("dtype")):
        return False  # The products with a type for their result only call cuBLAS.
    results = torch._C._get_schema(f"aten::{packet}", overload).returns
    return all(each.alias_info is None or each.alias_info.is_write for each in results)  # Or else it makes a view.


def _runs_on_cpu(name: str) -> bool:
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(f"aten::{name}", "CPU")
    return name in SUBSTITUTES or (has_kernel and family_of(name) not in facts.QUANTISING)


def _kernel(body: Callable[..., Any], name: str, /, *positional: Any, **named: Any) -> Any:
    with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(_LAYERS):
        return body(_operator(name), *positional, **named)


def _run(operator: Operator, /, *positional: Any, **named: Any) -> Any:
    return perform(operator, dict(zip(operator.names, positional, strict=False), **named))


def _refuse(operator: Operator, /, *_positional: Any, **_named: Any) -> Any:
    native.refuse(f"the program calls PyTorch's {operator.overload}")


def _multiply_scaled(own_kernel: Any, operator: Operator, /, *positional: Any, **named: Any) -> Any:
    """The CPU's kernel lacks Blackwell's scales by blocks, for which PyTorch's own code only calls cuBLASLt."""
    if any(each.element_size() == 1 for each in listed(positional[2])):
        return own_kernel.call_boxed(torch._C.DispatchKeySet(_Key.CUDA), *positional, **named)
    return _run(operator, *positional, **named)


def _copy(operator: Operator, target: Tensor, source: Any, non_blocking: bool = False) -> Any:
    """PyTorch's own code makes the copies that need no kernel. For the rest it comes back here, within one device."""
    if target.is_cuda and isinstance(source, Tensor) and source.is_cuda and not _needs_no_kernel(target, source):
        if target.device == source.device:
            return _run(operator, target, source)
        source = torch.empty(target.shape, dtype=target.dtype, device=source.device).copy_(source)
        if not _needs_no_kernel(target, source):
            return _run(operator, target, source.to(target.device))
    return operator.overload.redispatch(_CPU_KEY, target, source, non_blocking)


def _needs_no_kernel(target: Tensor, source: Tensor) -> bool:
    if source._is_zerotensor() or View.of(target) == View.of(source):
        return True
    return bool(
        target.dtype == source.dtype
        and target.shape == source.shape
        and target.is_contiguous()
        and source.is_contiguous()
        and target.is_conj() == source.is_conj()
        and target.is_neg() == source.is_neg()
    )


def _hide_from_dynamo(function: Callable[..., Any]) -> None:
    """Between the graphs of `torch.compile`, Dynamo would compile each Python function that runs."""
    frames = torch._C._dynamo.eval_frame
    frames.set_code_exec_strategy(
        function.__code__, frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    )


def _finish_replays_before_returning() -> None:
    """A graph's operators need the interpreter's lock, which a later wait for the device might hold."""
    replay = torch._C._CUDAGraph.replay

    def replay_and_rest(graph: Any) -> None:
        replay(graph)
        native.await_rest()

    torch._C._CUDAGraph.replay = replay_and_rest
    atexit.register(native.await_rest)
