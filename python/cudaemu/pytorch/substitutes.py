"""Operators whose CPU kernels are missing, or take other types than CUDA's. Each has its schema's names."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cudaemu.pytorch import attention, packed_attention

aten = torch.ops.aten

SUBSTITUTES: dict[str, Callable[..., Any]] = attention.SUBSTITUTES | packed_attention.SUBSTITUTES


def _substitute(function: Callable[..., Any]) -> Callable[..., Any]:
    SUBSTITUTES[function.__name__] = function
    return function


def _wide(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16) else value


@_substitute
def native_dropout(input: Tensor, p: float, train: bool | None, generator: Any) -> Any:
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    mask = torch.empty_like(input, dtype=torch.bool).bernoulli_(1 - p, generator=generator)
    return (input * mask).mul_(0 if p == 1 else 1 / (1 - p)), mask


@_substitute
def histc(self: Tensor, **bounds: Any) -> Any:
    """Mixtures of experts count integers with it."""
    return aten.histc(self if self.is_floating_point() else self.double(), **bounds).to(self.dtype)


# Softmax, which autocast has go from half to single precision.


def _softmax_pair(name: str) -> None:
    def forward(self: Tensor, dim: int, half_to_float: bool) -> Any:
        return getattr(aten, name)(self.float() if half_to_float else self, dim, False)

    def backward(grad_output: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Any:
        return getattr(aten, f"{name}_backward_data")(grad_output, output, dim, output.dtype).to(input_dtype)

    SUBSTITUTES.update({name: forward, f"{name}_backward_data": backward})


_softmax_pair("_softmax")
_softmax_pair("_log_softmax")


# Normalisations, which keep their statistics in single precision.


def _normalisation(name: str, *like: str) -> None:
    """Each of the first results has the type of the argument that `like` names."""

    def compute(**arguments: Any) -> Any:
        packet, _, overload = name.partition(".")
        wide = {key: _wide(value) for key, value in arguments.items()}
        results = list(getattr(getattr(aten, packet), overload or "default")(**wide))
        for key in "running_mean", "running_var":
            if arguments.get("training") and wide.get(key) is not arguments.get(key):
                arguments[key].copy_(wide[key])
        for n, key in enumerate(like):
            if results[n] is not None and arguments.get(key) is not None:
                results[n] = results[n].to(arguments[key].dtype)
        return results

    SUBSTITUTES[name] = compute


for _name in "native_layer_norm", "native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit.no_stats":
    _normalisation(_name, "input")
_normalisation("native_layer_norm_backward", "input", "weight", "bias")
_normalisation("native_batch_norm_backward", "input", "weight", "weight")


@_substitute
def _fused_rms_norm(input: Tensor, normalized_shape: list[int], weight: Tensor | None, eps: float | None) -> Any:
    if list(input.shape[-len(normalized_shape) :]) != normalized_shape:
        raise RuntimeError(f"Given normalized_shape={normalized_shape}, but got input of size {list(input.shape)}")
    x = _wide(input).contiguous()
    mean_square = x.square().mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    rstd = (mean_square + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()
    return (x * rstd if weight is None else x * rstd * weight).to(input.dtype), rstd


@_substitute
def _fused_rms_norm_backward(
    grad_out: Tensor, input: Tensor, normalized_shape: list[int], rstd: Tensor, weight: Tensor | None, output_mask: list[bool]
) -> Any:
    unit, grad = _wide(input) * rstd, _wide(grad_out)
    scaled = grad if weight is None else grad * weight
    along = (scaled * unit).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    return (
        ((scaled - unit * along) * rstd).to(input.dtype).contiguous() if output_mask[0] else None,
        (grad * unit).sum_to_size(normalized_shape).to(weight.dtype) if output_mask[1] and weight is not None else None,
    )


# The steps of SyncBatchNorm. Channels are the second dimension.


def _by_channel(values: Tensor | None, input: Tensor, default: float = 0) -> Any:
    return default if values is None else values.view(-1, *[1] * (input.dim() - 2))


def _across_channels(input: Tensor) -> list[int]:
    return [0, *range(2, input.dim())]


@_substitute
def batch_norm_stats(input: Tensor, eps: float) -> Any:
    variance, mean = torch.var_mean(_wide(input), _across_channels(input), correction=0)
    return mean, (variance + eps).rsqrt()


@_substitute
def batch_norm_gather_stats_with_counts(
    input: Tensor, mean: Tensor, invstd: Tensor, running_mean: Any, running_var: Any, momentum: float, eps: float, counts: Tensor
) -> Any:
    total = _wide(counts).sum()
    shares = _wide(counts)[:, None] / total
    overall = (shares * mean).sum(0)
    variance = (shares * (invstd**-2 - eps + (mean - overall).square())).sum(0)
    for running, latest in (running_mean, overall), (running_var, variance * total / (total - 1)):
        if running is not None:
            running.copy_((1 - momentum) * running + momentum * latest)
    return overall, (variance + eps).rsqrt()


@_substitute
def batch_norm_elemt(input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, eps: float) -> Any:
    unit = (input - _by_channel(mean, input)) * _by_channel(invstd, input)
    return (unit * _by_channel(weight, input, 1) + _by_channel(bias, input)).to(input.dtype)


@_substitute
def batch_norm_backward_reduce(
    grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Any, input_g: bool, weight_g: bool, bias_g: bool
) -> Any:
    sum_dy = _wide(grad_out).sum(_across_channels(input))
    sum_dy_xmu = (grad_out * (input - _by_channel(mean, input))).sum(_across_channels(input))
    return (
        sum_dy,
        sum_dy_xmu,
        (sum_dy_xmu * invstd).to(weight.dtype) if weight_g else None,
        sum_dy.to(weight.dtype) if bias_g else None,
    )


@_substitute
def batch_norm_backward_elemt(
    grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Any, sum_dy: Tensor, sum_dy_xmu: Tensor, count: Tensor
) -> Any:
    slope = _by_channel(invstd.square() * sum_dy_xmu / count.sum(), input)
    centred = grad_out - _by_channel(sum_dy / count.sum(), input) - (input - _by_channel(mean, input)) * slope
    return (centred * _by_channel(invstd, input) * _by_channel(weight, input, 1)).to(input.dtype)


# The cells of recurrent networks. A workspace holds what the backward step needs.


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@_substitute
def _thnn_fused_lstm_cell(
    input_gates: Tensor, hidden_gates: Tensor, cx: Tensor, input_bias: Any = None, hidden_bias: Any = None
) -> Any:
    admit, forget, cell, emit = (_biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)).chunk(4, 1)
    admit, forget, cell, emit = admit.sigmoid(), forget.sigmoid(), cell.tanh(), emit.sigmoid()
    cy = forget * cx + admit * cell
    return emit * cy.tanh(), cy, torch.cat([admit, forget, cell, emit], 1)


@_substitute
def _thnn_fused_lstm_cell_backward_impl(
    grad_hy: Any, grad_cy: Any, cx: Tensor, cy: Tensor, workspace: Tensor, has_bias: bool
) -> Any:
    admit, forget, cell, emit = workspace.chunk(4, 1)
    grad_hy = torch.zeros_like(cy) if grad_hy is None else grad_hy
    grad = _biased(aten.tanh_backward(grad_hy * emit, cy.tanh()), grad_cy)
    parts = [
        aten.sigmoid_backward(grad * cell, admit),
        aten.sigmoid_backward(grad * cx, forget),
        aten.tanh_backward(grad * admit, cell),
        aten.sigmoid_backward(grad_hy * cy.tanh(), emit),
    ]
    gates = torch.cat(parts, 1)
    return gates, grad * forget, gates.sum(0) if has_bias else None


@_substitute
def _thnn_fused_gru_cell(
    input_gates: Tensor, hidden_gates: Tensor, hx: Tensor, input_bias: Any = None, hidden_bias: Any = None
) -> Any:
    inputs, hidden = _biased(input_gates, input_bias).chunk(3, 1), _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset, update = (inputs[0] + hidden[0]).sigmoid(), (inputs[1] + hidden[1]).sigmoid()
    new = (inputs[2] + reset * hidden[2]).tanh()
    return new + update * (hx - new), torch.cat([reset, update, new, hx, hidden[2]], 1)


@_substitute
def _thnn_fused_gru_cell_backward(grad_hy: Tensor, workspace: Tensor, has_bias: bool) -> Any:
    reset, update, new, hx, hidden_new = workspace.chunk(5, 1)
    grad_new = aten.tanh_backward(grad_hy * (1 - update), new)
    shared = [aten.sigmoid_backward(grad_new * hidden_new, reset), aten.sigmoid_backward(grad_hy * (hx - new), update)]
    inputs, hidden = torch.cat([*shared, grad_new], 1), torch.cat([*shared, grad_new * reset], 1)
    return inputs, hidden, grad_hy * update, inputs.sum(0) if has_bias else None, hidden.sum(0) if has_bias else None
