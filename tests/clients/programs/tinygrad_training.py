"""tinygrad trains a two-layer network, through its JIT's graphs. NumPy takes the same steps by hand."""

import numpy as np
from tinygrad import Device, Tensor, TinyJit

assert Device.DEFAULT == "CUDA"
rng = np.random.default_rng(1)
x, y, w1, w2 = (rng.standard_normal(shape).astype(np.float32) / 4 for shape in [(64, 32), (64, 8), (32, 48), (48, 8)])
inputs, targets, first, second = (Tensor(each.copy()).realize() for each in (x, y, w1, w2))


@TinyJit
def step():
    loss = ((inputs @ first).relu() @ second - targets).square().mean()
    slopes = loss.gradient(first, second)
    Tensor.realize(loss, *slopes)
    Tensor.realize(first.assign(first - 0.5 * slopes[0]), second.assign(second - 0.5 * slopes[1]))
    return loss


for _ in range(5):
    hidden = np.maximum(x @ w1, 0)
    error = hidden @ w2 - y
    np.testing.assert_allclose(step().item(), (error**2).mean(), rtol=1e-4)
    slope = 2 * error / error.size
    w1, w2 = w1 - 0.5 * x.T @ (slope @ w2.T * (hidden > 0)), w2 - 0.5 * hidden.T @ slope
np.testing.assert_allclose(first.numpy(), w1, atol=1e-5)
