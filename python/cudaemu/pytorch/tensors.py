"""Where a device's tensor lies, and the CPU's view of the same bytes."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cudaemu import native
from cudaemu.native import Use

CPU = torch.device("cpu")


class View(NamedTuple):
    """The place of a dense tensor. It does not keep the memory alive, just as a kernel's pointer does not."""

    address: int
    dtype: torch.dtype
    shape: Sequence[int]
    strides: Sequence[int]
    offset: int
    is_conj: bool
    is_neg: bool

    @staticmethod
    def of(tensor: Tensor) -> View:
        return View(
            tensor.data_ptr(),
            tensor.dtype,
            tensor.shape,
            tensor.stride(),
            tensor.storage_offset(),
            tensor.is_conj(),
            tensor.is_neg(),
        )

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def span(self) -> int:
        """In elements, from the first to just past the last."""
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))


class Compound(NamedTuple):
    """A sparse or nested tensor, as the dense tensors that it is made of."""

    parts: list[Any]
    assemble: Callable[..., Tensor]

    @staticmethod
    def of(tensor: Tensor) -> Compound:
        if tensor.is_nested:
            layout = tensor._nested_tensor_size(), tensor._nested_tensor_strides(), tensor._nested_tensor_storage_offsets()
            return Compound([tensor.values()], lambda values: torch._nested_view_from_buffer(values, *layout))
        shape, kind = tensor.shape, tensor.layout
        if kind == torch.sparse_coo:
            is_coalesced = tensor.is_coalesced()
            return Compound(
                [tensor._indices(), tensor._values()],
                lambda *parts: torch.ops.aten._sparse_coo_tensor_with_dims_and_tensors(
                    len(parts[0]), parts[1].dim() - 1, shape, *parts, is_coalesced=is_coalesced, **_options(parts[1], kind)
                ),
            )
        by_rows = kind in (torch.sparse_csr, torch.sparse_bsr)
        indices = (tensor.crow_indices(), tensor.col_indices()) if by_rows else (tensor.ccol_indices(), tensor.row_indices())
        return Compound(
            [*indices, tensor.values()],
            lambda *parts: torch.ops.aten._sparse_compressed_tensor_unsafe(*parts, shape, **_options(parts[2], kind)),
        )

    def map(self, function: Callable[[Any], Any]) -> Compound:
        return Compound([function(part) for part in self.parts], self.assemble)


def _options(values: Tensor, layout: torch.layout) -> dict[str, Any]:
    return {"dtype": values.dtype, "device": values.device, "layout": layout}


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def place_of(tensor: Tensor) -> View | Compound:
    return View.of(tensor) if is_dense(tensor) else Compound.of(tensor).map(View.of)


class Selection(NamedTuple):
    """Some slices of a tensor."""

    starts: Tensor  # In elements from the tensor's first.
    dimensions: Sequence[int]  # Those that a slice spans.


class Ranges:
    """What an operator touches, in the form that `TensorRanges::decode` reads."""

    def __init__(self) -> None:
        self._words = array("Q")
        self._kept: list[Tensor] = []

    def add(self, use: Use, argument: int, view: View, selection: Selection | None = None) -> None:
        shape, strides, starts, count = view.shape, view.strides, 0, 0
        if selection is not None:
            self._kept.append(kept := selection.starts.contiguous())
            starts, count = kept.data_ptr(), kept.numel()
            shape, strides = [shape[n] for n in selection.dimensions], [strides[n] for n in selection.dimensions]
        if not view.is_empty and (selection is None or count != 0):
            self._words.extend((use, argument, view.address, view.dtype.itemsize, starts, count, len(shape), *shape, *strides))

    def buffer(self) -> tuple[int, int]:
        return self._words.buffer_info()


class BadMemory(RuntimeError):
    """A tensor does not lie within a live allocation. There is a finding for it."""


class HostAccess:
    """Lends the CPU the device's bytes, for one run of an operator."""

    def __init__(self, run: int) -> None:
        self.run = run
        self.ranges = Ranges()
        # Tensors that share a storage must do so here too, for PyTorch to see where they overlap.
        self._storages: dict[int, Any] = {}
        self._room = ctypes.c_uint64()

    def alias(self, argument: int, view: View) -> Tensor:
        if view.is_empty:
            return torch.empty_strided(view.shape, view.strides, dtype=view.dtype)
        size = view.dtype.itemsize
        base = view.address - view.offset * size
        found = native.locate(self.run, argument, base, (view.offset + view.span) * size, ctypes.byref(self._room))
        if found is None:
            raise BadMemory("CUDA error: an illegal memory access was encountered")
        storage = self._storages.get(base)
        if storage is None:
            storage = self._storages[base] = torch._C._construct_storage_from_data_pointer(found, CPU, self._room.value)
        tensor = torch.empty(0, dtype=view.dtype).set_(storage, view.offset, view.shape, view.strides)
        if view.is_conj or view.is_neg:
            torch._C._set_conj(tensor, view.is_conj)
            torch._C._set_neg(tensor, view.is_neg)
        return tensor

    def store(self, argument: int, view: View, values: Tensor, holes: Tensor | None = None) -> None:
        self.alias(argument, view).copy_(values)
        self.ranges.add(Use.WRITTEN, argument, view)
        self.note_holes(view, holes)

    def note_holes(self, view: View, holes: Tensor | None) -> None:
        """The elements of `view` at which `holes` is not 0 are copies of unwritten ones."""
        if holes is not None:
            starts = None if holes.all() else (holes.nonzero() * torch.tensor(view.strides, dtype=torch.int64)).sum(1)
            self.ranges.add(Use.HOLE, 0, view, None if starts is None else Selection(starts, ()))


def holes_in(view: View) -> Tensor:
    """1 for each element that was never written, and 0 for the rest."""
    if view.is_empty:
        return torch.zeros(view.shape, dtype=torch.float32)
    flags = torch.zeros(view.span, dtype=torch.bool)
    native.flag_holes(view.address, view.dtype.itemsize, view.span, flags.data_ptr())
    return flags.as_strided(view.shape, view.strides).float()


def allocate_like(tensor: Tensor, device: torch.device) -> Tensor:
    """Room on the device for a result, with its strides unless they make elements coincide."""
    strides = tensor.stride()
    if 0 in strides:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
    return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=device)
