"""Which slices of a tensor an operator's indices pick. They are worked out once the operator has accepted the indices."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from cudaemu.pytorch.tensors import Selection

Selector = Callable[[Mapping[str, Any]], Selection]


def _offsets(tensor: Tensor, dimension: int, index: Tensor) -> Tensor:
    return index.long().remainder(max(tensor.size(dimension), 1)) * tensor.stride(dimension)


def _along(tensor: Tensor, dimension: int, index: Tensor) -> Selection:
    if tensor.dim() == 0:
        return Selection(torch.zeros_like(index, dtype=torch.int64), ())
    dimension %= tensor.dim()
    return Selection(_offsets(tensor, dimension, index), [n for n in range(tensor.dim()) if n != dimension])


def slices(arguments: Mapping[str, Any]) -> Selection:
    """As `index_select` picks them."""
    return _along(arguments["self"], arguments["dim"], arguments["index"])


def rows(arguments: Mapping[str, Any]) -> Selection:
    """As an embedding picks them."""
    return _along(arguments.get("weight", arguments.get("self")), 0, arguments["indices"])


def elements(arguments: Mapping[str, Any]) -> Selection:
    """As `gather` picks them."""
    tensor, index = arguments["self"], arguments["index"]
    starts, others = _along(tensor, arguments["dim"], index)
    for n in others if index.numel() != 0 else ():
        starts += (torch.arange(index.size(n)) * tensor.stride(n)).view(-1, *[1] * (index.dim() - n - 1))
    return Selection(starts, ())


def flat_elements(arguments: Mapping[str, Any]) -> Selection:
    """As `take` picks them."""
    tensor = arguments["self"]
    rest = arguments["index"].remainder(max(tensor.numel(), 1))
    starts = torch.zeros_like(rest)
    for n in reversed(range(tensor.dim())):
        starts += _offsets(tensor, n, rest)
        rest = rest // max(tensor.size(n), 1)
    return Selection(starts, ())


def subscripts(arguments: Mapping[str, Any]) -> Selection:
    """As `tensor[indices]` picks them."""
    tensor = arguments["self"]
    indices: list[Tensor | None] = []
    for index in arguments["indices"]:
        indices += index.nonzero().unbind(1) if is_mask(index) else [index]
    starts = torch.zeros((), dtype=torch.int64)
    for n, index in enumerate(indices):
        if index is not None:
            starts = starts + _offsets(tensor, n, index)
    return Selection(starts, [n for n in range(tensor.dim()) if n >= len(indices) or indices[n] is None])


def is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)
