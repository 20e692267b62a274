"""CUDA's three fused kernels for attention. Each keeps its own results and layouts, on which `torch.compile` relies.

Tensors have a batch, heads, a length and features, in that order.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


class Attention:
    """One problem, in at least single precision. Its dropout depends only on `seed`."""

    def __init__(
        self, inputs: tuple[Tensor, ...], bias: Tensor | None, p: float, is_causal: bool, scale: float | None, seed: int
    ) -> None:
        self.dtype = torch.promote_types(inputs[0].dtype, torch.float32)
        self.query, self.key, self.value = (each.to(self.dtype) for each in inputs)
        self.bias = None if bias is None else bias.to(self.dtype)
        self.p, self.is_causal, self.seed = p, is_causal, seed
        self.scale = 1 / math.sqrt(self.query.size(3)) if scale is None else scale
        self.group = self.query.size(1) // self.key.size(1)
        self.is_plain = (
            p == 0 and self.group == 1 and self.query.size(3) == self.value.size(3) and 0 not in self.key.shape + self.query.shape
        )

    def align_last_query_with_last_key(self) -> "Attention":
        """As flash attention does. The others align the first of each."""
        if not self.is_causal or self.query.size(2) == self.key.size(2):
            return self
        self.is_causal = False
        return self.within_window(-1, 0)

    def within_window(self, before: int, after: int) -> "Attention":
        """The last query stands at the last key, and each sees only so many keys around it. -1 is no limit."""
        shift = self.key.size(2) - self.query.size(2)
        limits = [self._forbidden().tril(shift - before - 1)] if before >= 0 else []
        limits += [self._forbidden().triu(shift + after + 1)] if after >= 0 else []
        for limit in limits:
            self.bias = limit if self.bias is None else self.bias + limit
        return self

    def forward(self) -> Any:
        """The output, and the logarithm of each row's sum."""
        if self.is_plain:
            return aten._scaled_dot_product_flash_attention_for_cpu(
                self.query, self.key, self.value, 0, self.is_causal, attn_mask=self.bias, scale=self.scale
            )
        scores = self._scores()
        log_sums = scores.logsumexp(3).nan_to_num(math.nan, neginf=0)  # A row that sees nothing gives zeros.
        return ((scores - log_sums[..., None]).exp() * self._kept(scores)) @ self._for_each_head(self.value), log_sums

    def backward(self, grad: Tensor, output: Tensor, log_sums: Tensor, wants_bias: bool = False) -> Any:
        """The gradients of the query, the key, the value and the bias."""
        grad, output, log_sums = grad.to(self.dtype), output.to(self.dtype), log_sums[:, :, : grad.size(2)]
        if self.is_plain and not wants_bias:
            known = grad, self.query, self.key, self.value, output, log_sums
            grads = aten._scaled_dot_product_flash_attention_for_cpu_backward(
                *known, 0, self.is_causal, attn_mask=self.bias, scale=self.scale
            )
            return *grads, None
        weights = (self._scores() - log_sums[..., None]).exp()
        kept = self._kept(weights)
        of_scores = weights * (grad @ self._for_each_head(self.value).mT * kept - (grad * output).sum(3, keepdim=True))
        of_key, of_value = of_scores.mT @ self.query * self.scale, (weights * kept).mT @ grad
        shared = (each.unflatten(1, (-1, self.group)).sum(2) for each in (of_key, of_value))
        return of_scores @ self._for_each_head(self.key) * self.scale, *shared, of_scores

    def _for_each_head(self, tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(self.group, 1)

    def _forbidden(self) -> Tensor:
        return torch.full((self.query.size(2), self.key.size(2)), -math.inf, dtype=self.dtype)

    def _scores(self) -> Tensor:
        scores = self.query @ self._for_each_head(self.key).mT * self.scale
        scores = scores if self.bias is None else scores + self.bias
        return scores + self._forbidden().triu(1) if self.is_causal else scores

    def _kept(self, scores: Tensor) -> Any:
        if self.p in (0, 1):
            return 1 - self.p
        return scores.new_empty(scores.shape).bernoulli_(1 - self.p, generator=torch.Generator().manual_seed(self.seed)) / (
            1 - self.p
        )


def seed_from(generator: Any) -> int:
    return 0 if generator is None else int(generator.initial_seed())


def flash_state(seed: int) -> tuple[Tensor, Tensor]:
    return torch.tensor([seed, 0], dtype=torch.uint64), torch.zeros((), dtype=torch.uint64)


def _laid_out_as(model: Tensor, values: Tensor) -> Tensor:
    order = sorted(range(4), key=lambda n: -model.stride(n) if model.stride(n) else -math.inf)
    same = torch.empty_like(model) if model.shape == values.shape else None
    return (torch.empty_permuted(values.shape, order, dtype=model.dtype) if same is None else same).copy_(values)


def _heads_within_length(model: Tensor, values: Tensor) -> Tensor:
    return torch.empty_permuted(values.shape, (0, 2, 1, 3), dtype=model.dtype).copy_(values)


def _flash(query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0, is_causal: bool = False, **rest: Any) -> Any:
    seed = seed_from(rest["generator"])
    problem = Attention((query, key, value), None, dropout_p, is_causal, rest.get("scale"), seed)
    output, log_sums = problem.align_last_query_with_last_key().forward()
    state = flash_state(seed)
    return _laid_out_as(query, output), log_sums.contiguous(), None, None, query.size(2), key.size(2), *state, query.new_empty(0)


def _efficient(query: Tensor, key: Tensor, value: Tensor, attn_bias: Any, compute_log_sumexp: bool, **rest: Any) -> Any:
    seed = seed_from(rest["generator"])
    output, log_sums = _problem_of((query, key, value), attn_bias, seed, rest).forward()
    padded = torch.nn.functional.pad(log_sums, (0, -query.size(2) % 32)).contiguous()
    kept = padded if compute_log_sumexp else padded.new_empty(*padded.shape[:2], 0)
    return _heads_within_length(query, output), kept, torch.tensor(seed), torch.tensor(0)


def _cudnn(query: Tensor, key: Tensor, value: Tensor, attn_bias: Any, **rest: Any) -> Any:
    seed = seed_from(rest["generator"])
    output, log_sums = _problem_of((query, key, value), attn_bias, seed, rest).forward()
    lengths, state = (query.size(2), key.size(2)), (torch.tensor(seed), torch.tensor(0))
    return _laid_out_as(query, output), log_sums.contiguous()[..., None], None, None, *lengths, *state, None


def _problem_of(inputs: tuple[Tensor, ...], bias: Any, seed: Any, rest: dict[str, Any]) -> Attention:
    return Attention(inputs, bias, rest.get("dropout_p", 0), rest.get("is_causal", False), rest.get("scale"), int(seed))


def _flash_backward(
    grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor, **rest: Any
) -> Any:
    problem = _problem_of((query, key, value), None, rest["philox_seed"].view(-1)[0].item(), rest)
    grads = problem.align_last_query_with_last_key().backward(grad_out, out, logsumexp)
    return list(map(_laid_out_as, (query, key, value), grads))


def _cudnn_backward(
    grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, logsumexp: Tensor, **rest: Any
) -> Any:
    problem = _problem_of((query, key, value), rest["attn_bias"], rest["philox_seed"], rest)
    return list(map(_laid_out_as, (query, key, value), problem.backward(grad_out, out, logsumexp.view(query.shape[:3]))))


def _efficient_backward(grad_out_: Tensor, query: Tensor, key: Tensor, value: Tensor, attn_bias: Any, **rest: Any) -> Any:
    wants_bias = attn_bias is not None and rest["grad_input_mask"][3]
    problem = _problem_of((query, key, value), attn_bias, rest["philox_seed"], rest)
    *grads, of_scores = problem.backward(grad_out_, rest["out"], rest["logsumexp"], wants_bias)
    of_bias = None
    if wants_bias:
        keys = key.size(2)
        of_bias = attn_bias.new_empty(*of_scores.shape[:3], keys + -keys % 16)[..., :keys].copy_(of_scores)
    return *map(_heads_within_length, (query, key, value), grads), of_bias


SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_flash_attention": _flash,
    "_scaled_dot_product_flash_attention_backward": _flash_backward,
    "_scaled_dot_product_efficient_attention": _efficient,
    "_scaled_dot_product_efficient_attention_backward": _efficient_backward,
    "_scaled_dot_product_cudnn_attention": _cudnn,
    "_scaled_dot_product_cudnn_attention_backward": _cudnn_backward,
}
