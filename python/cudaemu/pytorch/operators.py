"""One of PyTorch's operators, as it is computed on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cudaemu import native
from cudaemu.native import Use
from cudaemu.pytorch import facts, selections
from cudaemu.pytorch.substitutes import SUBSTITUTES

Arguments = dict[str, Any]

_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """An argument or a result is one thing, or a list of things."""
    return [function(each) for each in value] if type(value) is list else function(value)


def listed(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


class Parameter(NamedTuple):
    label: int  # Its name, for findings.
    use: Use
    is_out: bool

    @property
    def is_written(self) -> bool:
        return self.use in (Use.WRITTEN, Use.UPDATED)


class Operator:
    def __init__(self, name: str) -> None:
        packet, _, overload = name.partition(".")
        self.overload = getattr(getattr(torch.ops.aten, packet), overload or "default")
        self.label = native.lasting(f"aten::{packet}")
        self.family = family_of(name)
        schema, tags = self.overload._schema, self.overload.tags
        self.names = [argument.name for argument in schema.arguments]
        self.tensors = {each.name: self._describe(each) for each in schema.arguments if "Tensor" in str(each.type)}
        self.written = [name for name, parameter in self.tensors.items() if parameter.is_written]
        self.moved = facts.MOVED.get(self.family, frozenset())
        self.selected: str | None = None
        self.select: selections.Selector | None = None
        if self.family in facts.SELECTED:
            self.selected, self.select = facts.SELECTED[self.family]
        # For each result, the argument that it is, or None if it is new.
        owners = {min(each.alias_info.before_set): each.name for each in schema.arguments if _is_labelled(each)}
        self.results = [owners[min(each.alias_info.before_set)] if _is_labelled(each) else None for each in schema.returns]
        self.is_random = torch.Tag.nondeterministic_seeded in tags or "generator" in self.names
        self.answers_host = torch.Tag.data_dependent_output in tags  # So it has ended when it returns.
        self._waits = torch.Tag.dynamic_output_shape in tags or self.answers_host
        self._takes_numbers = torch._C._should_allow_numbers_as_tensors(packet)
        self._function = SUBSTITUTES.get(name, self.overload)
        self._takes_generator = "generator" in self.names or (self.is_random and name in SUBSTITUTES)

    def _describe(self, argument: Any) -> Parameter:
        is_written = argument.alias_info is not None and argument.alias_info.is_write
        is_out = is_written and argument.kwarg_only
        is_moved = argument.name in facts.MOVED.get(self.family, ())
        if self.family in facts.UPDATING_STATISTICS and argument.name.startswith("running_"):
            use = Use.UPDATED
        elif not is_written:
            use = Use.MOVED if is_moved else Use.INPUT
        elif is_out or is_moved or self.family in facts.OVERWRITING or (self.family, argument.name) in facts.SCRATCH:
            use = Use.WRITTEN
        else:
            use = Use.UPDATED
        return Parameter(native.lasting(argument.name), use, is_out)

    def use_of(self, name: str, arguments: Arguments) -> Use:
        use = self.tensors[name].use
        if name == "self" and self.family in facts.SCALED_BY_BETA and arguments.get("beta") == 0:
            return Use.WRITTEN if use == Use.UPDATED else Use.MOVED
        if name.startswith("running_") and arguments.get("training") is False:
            return Use.INPUT
        if name in self.moved and facts.accumulates(self.family, arguments):
            if name != "self" or arguments.get("include_self", True):
                return Use.UPDATED if use == Use.WRITTEN else Use.INPUT
        return use

    def makes_host_wait(self, arguments: Arguments) -> bool:
        """Whether its CUDA kernel must learn a size or a result, and so waits for its stream."""
        if self.family in facts.SUBSCRIPTING:
            if _is_masked_fill(arguments):
                return False
            return any(selections.is_mask(each) or (each is not None and each.is_cpu) for each in arguments["indices"])
        return self._waits and arguments.get("output_size") is None

    def device_of(self, arguments: Arguments) -> torch.device:
        """Refuses a mixture, as the CUDA kernel would."""
        devices = []
        for name in self.tensors:
            for each in listed(arguments.get(name)):
                if isinstance(each, Tensor) and (each.is_cuda or not self._may_be_on_host(name, each)):
                    devices.append(each.device)
        if not devices:
            given = arguments.get("device") or torch.device("cuda")
            return torch.device("cuda", torch.cuda.current_device() if given.index is None else given.index)
        for other in devices:
            if other != devices[0]:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, "
                    f"but found at least two devices, {devices[0]} and {other}! (in {self.overload})"
                )
        return devices[0]

    def _may_be_on_host(self, name: str, tensor: Tensor) -> bool:
        if self.family in facts.SUBSCRIPTING and name == "indices":
            return True
        return name in facts.HOST_ARGUMENTS or (tensor.dim() == 0 and name not in self.written)

    def compute(self, arguments: Arguments, generator: torch.Generator | None = None) -> list[Any]:
        """All tensors are the CPU's. Gives the list of the results."""
        arguments = dict(arguments)
        if self._takes_generator:
            arguments["generator"] = generator
        if "device" in self.names:
            arguments["device"] = torch.device("cpu")
        if not self._takes_numbers:
            self._wrap_numbers(arguments)
        if self.family in facts.PRODUCTS and self._is_narrow_product(arguments):
            return self._compute_widened(arguments)
        if self.family in facts.SUMS and _is_narrow_with_number(arguments):
            return self._compute_widened(arguments)
        try:
            return self._call(arguments)
        except RuntimeError as error:
            if not any(name in str(error) for name in ("Half", "BFloat16")) or not _is_missing_type(error):
                raise
        return self._compute_widened(arguments)

    def _call(self, arguments: Arguments) -> list[Any]:
        return self.list_results(self._function(**arguments))

    def list_results(self, results: Any) -> list[Any]:
        return [results] if len(self.results) == 1 else list(results or ())

    def _wrap_numbers(self, arguments: Arguments) -> None:
        """The dispatcher has turned the tensors that stood for numbers back into numbers."""
        for name in self.tensors:
            if isinstance(number := arguments.get(name), int | float | complex):
                other = next(each for each in arguments.values() if isinstance(each, Tensor))
                exact = torch.tensor(number, dtype={float: torch.float64, complex: torch.complex128}.get(type(number)))
                arguments[name] = exact.to(torch.result_type(other, number))

    def _is_narrow_product(self, arguments: Arguments) -> bool:
        tensors = [each for each in arguments.values() if isinstance(each, Tensor)]
        types = {each.dtype for each in tensors}
        if len(types) != 1 or any(each.layout is not torch.strided for each in tensors):
            return False
        (dtype,) = types
        if not dtype.is_floating_point and not dtype.is_complex and all(each.numel() != 0 for each in tensors):
            raise NotImplementedError(f"\"{self.family}_cuda\" not implemented for '{tensors[0].type()[6:-6]}'")
        return dtype in _WIDER

    def _compute_widened(self, arguments: Arguments) -> list[Any]:
        """Computes in single precision, and rounds once."""
        narrow = torch.float16

        def widen(value: Any) -> Any:
            nonlocal narrow
            dtype = value.dtype if isinstance(value, Tensor) else value
            if not isinstance(dtype, torch.dtype) or dtype not in _WIDER:
                return value
            narrow = dtype.to_real()
            return value.to(_WIDER[dtype]) if isinstance(value, Tensor) else _WIDER[dtype]

        def round_off(value: Any) -> Any:
            if not isinstance(value, Tensor) or value.dtype not in _WIDER.values():
                return value
            return value.to(torch.complex32 if value.is_complex() else narrow)

        wide = {name: mapped(widen, value) for name, value in arguments.items()}
        results = self._call(wide)
        for name in self.written:
            for given, computed in zip(listed(arguments.get(name)), listed(wide.get(name)), strict=True):
                if given is not computed:
                    (given if given.shape == computed.shape else given.resize_as_(computed)).copy_(computed)
        return [None if owner else mapped(round_off, each) for owner, each in zip(self.results, results, strict=True)]


def family_of(name: str) -> str:
    return name.partition(".")[0].removesuffix("_")


def _is_narrow_with_number(arguments: Arguments) -> bool:
    tensors = [each for each in arguments.values() if isinstance(each, Tensor)]
    has_number = any(isinstance(arguments.get(name), int | float) for name in ("self", "other"))
    is_narrow = {each.dtype for each in tensors} in ({torch.float16}, {torch.bfloat16})
    return has_number and is_narrow and all(each.layout is torch.strided for each in tensors)


def _is_masked_fill(arguments: Arguments) -> bool:
    """PyTorch does `x[mask] = number` with `masked_fill_`, which need not count the mask's elements."""
    indices, values = [each for each in arguments["indices"] if each is not None], arguments.get("values")
    if values is None or arguments.get("accumulate") or len(indices) != 1:
        return False
    return bool(selections.is_mask(indices[0]) and indices[0].is_cuda and values.is_cpu and values.numel() == 1)


def _is_labelled(argument: Any) -> bool:
    return argument.alias_info is not None and bool(argument.alias_info.before_set)


def _is_missing_type(error: RuntimeError) -> bool:
    return any(words in str(error).lower() for words in ("not implemented for", "unsupported dtype", "doesn't support"))
