"""The kernels beneath fused attention, which jagged tensors and `varlen_attn` call.

Their tensors have the length before the heads. Sequences of several lengths may lie end to end, with a list of their starts.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from cudaemu import native
from cudaemu.pytorch.attention import Attention, flash_state, seed_from

_CAUSAL_FROM_END = 2


class Sequences:
    """The inputs have a batch, which is 1 if there are `starts` for the queries and the keys."""

    def __init__(self, inputs: tuple[Tensor, ...], starts: tuple[Any, Any], make: Callable[[tuple[Tensor, ...], int], Attention]):
        self.inputs, self.make = inputs, make
        self.spans = [
            [slice(0, tensor.size(1))] if each is None else list(map(slice, each.tolist(), each[1:].tolist()))
            for tensor, each in zip(inputs, starts, strict=False)
        ]

    def forward(self) -> tuple[Tensor, list[Tensor]]:
        """The output, and for each sequence the logarithms of its rows' sums."""
        query, _, value = self.inputs
        output, log_sums = query.new_zeros(*query.shape[:3], value.size(3)), []
        for (queries, _, _), problem in self._problems():
            result, sums = problem.forward()
            _part(output, queries).copy_(result)
            log_sums.append(sums)
        return output, log_sums

    def backward(self, grad: Tensor, output: Tensor, log_sums: list[Tensor], wants_bias: bool = False) -> list[Any]:
        grads, of_bias = [torch.zeros_like(each) for each in self.inputs], None
        for (spans, problem), sums in zip(self._problems(), log_sums, strict=True):
            *parts, of_bias = problem.backward(_part(grad, spans[0]), _part(output, spans[0]), sums, wants_bias)
            for whole, span, part in zip(grads, spans, parts, strict=True):
                _part(whole, span).copy_(part)
        return [*grads, of_bias.to(grad.dtype) if wants_bias and of_bias is not None else None]

    def _problems(self) -> Iterator[tuple[tuple[slice, ...], Attention]]:
        for n, (queries, keys) in enumerate(zip(*self.spans, strict=True)):
            spans = queries, keys, keys
            yield spans, self.make(tuple(map(_part, self.inputs, spans)), n)


def _part(tensor: Tensor, span: slice) -> Tensor:
    return tensor[:, span].transpose(1, 2)


def _refuse_any(given: dict[str, Any], *options: str) -> None:
    for option in options:
        if given.get(option) is not None:
            native.refuse(f"the program calls PyTorch's fused attention with {option}")


def _flash_sequences(given: dict[str, Any], seed: int) -> Sequences:
    _refuse_any(given, "seqused_k", "alibi_slopes", "block_table", "grad_logsumexp")
    before, after = (-1 if given.get(side) is None else given[side] for side in ("window_size_left", "window_size_right"))

    def make(inputs: tuple[Tensor, ...], n: int) -> Attention:
        problem = Attention(inputs, None, given["dropout_p"], False, given.get("scale"), seed + n)
        return problem.within_window(before, 0 if given["is_causal"] else after)

    inputs = tuple(_batched(given[name]) for name in ("query", "key", "value"))
    return Sequences(inputs, (given["cum_seq_q"], given["cum_seq_k"]), make)


def _batched(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 4 else tensor[None]


def _flash(**given: Any) -> Any:
    seed, query = seed_from(given["generator"]), given["query"]
    output, parts = _flash_sequences(given, seed).forward()
    log_sums = torch.cat(parts, 2)
    log_sums = torch.nn.functional.pad(log_sums, (0, output.size(1) - log_sums.size(2))).contiguous()
    return *(each if query.dim() == 4 else each[0] for each in (output, log_sums)), *flash_state(seed), query.new_empty(0)


def _flash_backward(grad_out: Tensor, out: Tensor, logsumexp: Tensor, rng_state: Tensor, **given: Any) -> Any:
    sequences = _flash_sequences(given, rng_state[0].item())
    log_sums = [logsumexp.view(-1, *logsumexp.shape[-2:])[..., span] for span in sequences.spans[0]]
    grads = sequences.backward(_batched(grad_out), _batched(out), log_sums)
    return [grad.view_as(given[name]) for grad, name in zip(grads, ("query", "key", "value"), strict=False)]


def _efficient_sequences(given: dict[str, Any], seed: int) -> Sequences:
    _refuse_any(given, "seqlen_k", "window_size")
    mask = given["custom_mask_type"]

    def make(inputs: tuple[Tensor, ...], n: int) -> Attention:
        problem = Attention(inputs, given["bias"], given["dropout_p"], mask != 0, given.get("scale"), seed + n)
        return problem.align_last_query_with_last_key() if mask == _CAUSAL_FROM_END else problem

    return Sequences((given["query"], given["key"], given["value"]), (given["cu_seqlens_q"], given["cu_seqlens_k"]), make)


def _efficient(**given: Any) -> Any:
    seed = seed_from(given["generator"])
    output, parts = _efficient_sequences(given, seed).forward()
    queries, keys = given["max_seqlen_q"] or output.size(1), given["max_seqlen_k"] or given["key"].size(1)
    room = queries + -queries % 32 if given.get("compute_log_sumexp") else 0
    log_sums = torch.cat([torch.nn.functional.pad(each, (0, room - each.size(2))) for each in parts]).contiguous()
    return output, log_sums, torch.tensor(seed), torch.tensor(0), queries, keys


def _efficient_backward(grad_out_: Tensor, out: Tensor, logsumexp: Tensor, philox_seed: Tensor, **given: Any) -> Any:
    sequences = _efficient_sequences(given, int(philox_seed))
    return sequences.backward(grad_out_, out, list(logsumexp.chunk(len(sequences.spans[0]))), given["bias_requires_grad"])


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "_flash_attention_forward": _flash,
    "_flash_attention_backward": _flash_backward,
    "_efficient_attention_forward": _efficient,
    "_efficient_attention_backward": _efficient_backward,
}
