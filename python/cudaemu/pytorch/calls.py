"""A call of an operator on the device: run at once, or kept in a graph. ocelot_like/libraries/python has the other half."""

from __future__ import annotations

import ctypes
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cudaemu import native
from cudaemu.native import Use
from cudaemu.pytorch import facts
from cudaemu.pytorch.operators import Arguments, Operator, listed, mapped
from cudaemu.pytorch.tensors import (
    BadMemory,
    Compound,
    HostAccess,
    Ranges,
    Selection,
    View,
    allocate_like,
    holes_in,
    is_dense,
    place_of,
)

_RESULT = native.lasting("result")
# The errors of the CPU's kernels that depend on the values in tensors, where a GPU's kernels assert.
_ASSERTION = re.compile(
    r"index .*out of (bounds|range|DATA bounds)|Target .* out of bounds|INDICES element|embedding_bag: Expected idx"
    r"|probability tensor contains|elements of (input|target) should be between|Class values must"
)

# A stream runs one operator at a time, whichever threads have called them.
_one_at_a_time = threading.RLock()


class Outcome(NamedTuple):
    """What has been computed, but is not yet on the device."""

    results: list[Any]
    reshaped: Arguments  # The written arguments that did not fit their memory.
    holes: dict[int, Tensor]  # By the identity of one of those tensors: which of its elements count as unwritten.


class Call:
    """It holds the places of its tensors, and not the tensors, so a graph may keep it."""

    def __init__(self, operator: Operator, arguments: Arguments, device: torch.device) -> None:
        self.operator = operator
        self.arguments = dict(arguments)
        for name in operator.tensors:
            if name in arguments:
                self.arguments[name] = mapped(_place_if_on_device, arguments[name])
        self.generator = None
        if operator.is_random and arguments.get("dropout_p") != 0:
            self.generator = arguments.get("generator") or torch.cuda.default_generators[device.index]
            if self.generator.device.type != "cuda":
                raise RuntimeError(f"Expected a 'cuda' device type for generator but found '{self.generator.device.type}'")

    def run(self, access: HostAccess) -> Outcome:
        try:
            local, results = self._compute(access, _fork(self.generator))
        except (RuntimeError, IndexError) as error:
            if self.operator.family == "_assert_async" or _ASSERTION.search(str(error)):
                _fail_assertion(access.run, error)
            raise
        outcome = Outcome(results, self._reshaped(local), {})
        selection = self.operator.select(local) if self.operator.select else None
        if self.operator.moved and self._moves_holes(selection):
            self._follow_holes(local, outcome)
        self._note_arguments(access, local, selection, outcome)
        return outcome

    def rehearse(self, access: HostAccess) -> Outcome:
        """Finds the shapes of the results, from whatever the memory holds now. It changes nothing."""
        operator = self.operator
        if all(operator.results) and not any(each.is_out for each in operator.tensors.values()):
            return Outcome([None] * len(operator.results), {}, {})
        try:
            local, results = self._compute(access, torch.Generator(), is_rehearsal=True)
        except BadMemory:
            raise
        except (RuntimeError, IndexError):  # It has refused those values, or else it will refuse these shapes too.
            local = {name: mapped(_without_data, value) for name, value in self.arguments.items()}
            results = operator.list_results(operator.overload(**local))
        return Outcome(results, self._reshaped(local), {})

    def _compute(self, access: HostAccess, generator: Any, is_rehearsal: bool = False) -> tuple[Arguments, list[Any]]:
        local = self._aliases(access, is_rehearsal)
        try:
            return local, self.operator.compute(local, generator)
        except RuntimeError as error:
            if "not resizable" not in str(error):
                raise
        local = self._aliases(access, is_rehearsal)
        for name, parameter in self.operator.tensors.items():
            if parameter.is_out:
                local[name] = mapped(lambda each: each.new_empty(0), local[name])
        return local, self.operator.compute(local, generator)

    def _aliases(self, access: HostAccess, copies_written: bool) -> Arguments:
        def alias(place: Any) -> Any:
            if type(place) is View:
                tensor = access.alias(parameter.label, place)
                return tensor.clone() if copies_written and parameter.is_written else tensor
            if type(place) is Compound:
                tensor = place.assemble(*place.map(alias).parts)
                return tensor.clone() if parameter.is_written else tensor
            return place

        local = dict(self.arguments)
        for name, parameter in self.operator.tensors.items():  # noqa: B007
            if name in local:
                local[name] = mapped(alias, local[name])
        return local

    def _reshaped(self, local: Arguments) -> Arguments:
        reshaped = {}
        for name in filter(local.__contains__, self.operator.written):
            place, tensor = self.arguments[name], local[name]
            if type(place) is Compound:
                reshaped[name] = tensor
            elif type(place) is View and (tensor.shape != place.shape or tensor.stride() != place.strides):
                reshaped[name] = tensor.clone()
        return reshaped

    def _moves_holes(self, selection: Selection | None) -> bool:
        operator, sources = self.operator, Ranges()
        for name in operator.moved:
            is_selected = name == operator.selected
            if is_selected and name in operator.written:
                continue  # What it does not pick stays as it is.
            for place in listed(self.arguments.get(name)):
                if type(place) is View:
                    sources.add(Use.MOVED, 0, place, selection if is_selected and operator.family in facts.GATHERING else None)
        return bool(native.has_holes(*sources.buffer()))

    def _follow_holes(self, local: Arguments, outcome: Outcome) -> None:
        """The operator moves a 1 for each unwritten element to wherever it moved the element."""

        def flags_of(value: Any) -> Any:
            if type(value) is View:
                return holes_in(value)
            return torch.zeros(value.shape, dtype=torch.float32) if isinstance(value, Tensor) else 0

        operator, flags = self.operator, dict(local)
        for name in operator.written:
            flags[name] = mapped(flags_of, local[name])
        for name in operator.moved & flags.keys():
            flags[name] = mapped(flags_of, self.arguments[name])
        results = operator.compute(flags)
        targets = [outcome.reshaped.get(name, local[name]) for name in operator.written] + outcome.results
        for target, holes in zip(targets, [flags[name] for name in operator.written] + results, strict=True):
            outcome.holes.update(zip(map(id, listed(target)), listed(holes), strict=True))

    def _note_arguments(self, access: HostAccess, local: Arguments, selection: Selection | None, outcome: Outcome) -> None:
        operator, add = self.operator, access.ranges.add
        for name, parameter in operator.tensors.items():
            use = operator.use_of(name, self.arguments)
            for place, tensor in zip(listed(self.arguments.get(name)), listed(local.get(name)), strict=True):
                if type(place) is Compound and not parameter.is_out:
                    for part in place.parts:
                        add(Use.INPUT, parameter.label, part)
                if type(place) is not View or name in outcome.reshaped:
                    continue
                add(use, parameter.label, place, selection if name == operator.selected else None)
                if parameter.is_written:
                    access.note_holes(place, outcome.holes.get(id(tensor)))
                elif name == operator.selected and operator.family not in facts.GATHERING:
                    add(Use.MOVED, parameter.label, place)  # It scatters into a copy of the whole.


def _fail_assertion(run: int, error: Exception) -> None:
    native.fail_assertion(run, str(error).partition("\n")[0].encode())


def _place_if_on_device(value: Any) -> Any:
    return place_of(value) if isinstance(value, Tensor) and value.is_cuda else value


def _without_data(value: Any) -> Any:
    return torch.empty_strided(value.shape, value.strides, dtype=value.dtype, device="meta") if type(value) is View else value


def _fork(generator: Any) -> Any:
    """A generator for the CPU, which depends only on the state of the device's. That state moves on."""
    if generator is None:
        return None
    offset = generator.get_offset()
    generator.set_offset(offset + 4)
    # The CPU's takes only 32 bits of a seed. No two offsets of one seed give it the same.
    mixed = generator.initial_seed() * 0x9E3779B97F4A7C15 % 2**64
    return torch.Generator().manual_seed((((mixed >> 32) ^ mixed) + 0x5BD1E995 + offset // 4) % 2**32)


def _to_device(
    operator: Operator, arguments: Arguments, device: torch.device, outcome: Outcome, fill: Callable[[Tensor, Tensor], None]
) -> tuple[list[Any], list[tuple[Tensor, Tensor]]]:
    """Makes room for an outcome, and calls `fill` with each new tensor and the CPU's.

    Gives the results, and the sparse arguments that are yet to take their new values.
    """

    def move(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if not is_dense(value):
            parts = Compound.of(value).map(move)
            return parts.assemble(*parts.parts)
        fill(tensor := allocate_like(value, device), value)
        return tensor

    replaced = []
    for name, value in outcome.reshaped.items():
        tensor = arguments[name]
        if not is_dense(tensor):
            replaced.append((tensor, move(value)))
            continue
        if tensor.shape != value.shape:
            tensor.resize_(value.shape).as_strided_(value.shape, value.stride())
            native.await_rest()  # To grow, it may have queued a copy.
        fill(tensor, value)
    results = zip(operator.results, outcome.results, strict=True)
    return [arguments[owner] if owner else mapped(move, value) for owner, value in results], replaced


def perform(operator: Operator, arguments: Arguments) -> Any:
    device = operator.device_of(arguments)
    if device.index == torch._C._cuda_getDevice():
        return _perform(operator, arguments, device)
    with torch.cuda.device(device):
        return _perform(operator, arguments, device)


def _perform(operator: Operator, arguments: Arguments, device: torch.device) -> Any:
    call = Call(operator, arguments, device)
    if operator.makes_host_wait(arguments):
        torch.cuda.current_stream().synchronize()
    is_captured = ctypes.c_bool()
    run = native.begin(operator.label, torch._C._cuda_getCurrentRawStream(device.index), ctypes.byref(is_captured))
    if run is None:
        _raise_devices_error()
    access = HostAccess(run)
    with _one_at_a_time:
        try:
            results, replaced = (_capture if is_captured else _run_now)(call, arguments, device, access)
        finally:
            native.end(run, *access.ranges.buffer())
    if operator.answers_host:
        torch.cuda.current_stream().synchronize()
    for tensor, value in replaced:
        (tensor if tensor.is_sparse else tensor.resize_as_sparse_(value)).copy_(value)
    return results[0] if len(results) == 1 else tuple(results) or None


def _raise_devices_error() -> None:
    torch.cuda.current_stream().synchronize()
    raise RuntimeError("CUDA error: the stream cannot take work")


def _run_now(call: Call, arguments: Arguments, device: torch.device, access: HostAccess) -> Any:
    outcome = call.run(access)

    def fill(tensor: Tensor, value: Tensor) -> None:
        access.store(_RESULT, View.of(tensor), value, outcome.holes.get(id(value)))

    return _to_device(call.operator, arguments, device, outcome, fill)


class Node(NamedTuple):
    """A call in a graph."""

    call: Call
    results: list[Any]  # Their places.

    def replay(self, access: HostAccess) -> None:
        outcome = self.call.run(access)
        pairs = [(self.call.arguments[name], value) for name, value in outcome.reshaped.items()]
        pairs += [pair for pair in zip(self.results, outcome.results, strict=True) if pair[0] is not None]
        for places, values in pairs:
            for place, value in zip(listed(places), listed(values), strict=True):
                if type(place) is View:
                    access.store(_RESULT, place, value, outcome.holes.get(id(value)))


_nodes: list[Node] = []


def _capture(call: Call, arguments: Arguments, device: torch.device, access: HostAccess) -> Any:
    operator = call.operator
    results, replaced = _to_device(operator, arguments, device, call.rehearse(access), lambda _tensor, _value: None)
    if replaced or any(isinstance(each, Tensor) and not is_dense(each) for each in results):
        _raise_devices_error()  # The size of a sparse result depends on the data.
    # Outputs may have been resized. And a kernel takes a CPU's tensor by value.
    by_value = {name: mapped(_copy_if_on_host, value) for name, value in arguments.items()}
    places = [None if owner else mapped(_place_if_on_device, each) for owner, each in zip(operator.results, results, strict=True)]
    _nodes.append(Node(Call(operator, by_value, device), places))
    if native.capture(access.run, len(_nodes) - 1, _REPLAY) != 0:
        _raise_devices_error()
    return results, []


def _copy_if_on_host(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) and value.is_cpu else value


def _replay(token: int, run: int, computation: int) -> None:
    """A worker of the emulator calls it."""
    access = HostAccess(run)
    try:
        _nodes[token].replay(access)
    except BadMemory:
        pass
    except Exception as error:  # No caller is there to hear of it.
        _fail_assertion(run, error)
    native.replayed(computation, *access.ranges.buffer())


_REPLAY = native.Replay(_replay)
