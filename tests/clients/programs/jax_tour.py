"""JAX on the device, each result compared with NumPy's."""

import jax
import jax.numpy as jnp
import numpy as np

x = np.random.default_rng(0).standard_normal((64, 128)).astype(np.float32)
w = np.full((128, 8), 0.01, np.float32)
e = np.exp(2 * x)
assert jax.devices()[0].platform == "gpu"
for got, want in [
    (jax.jit(lambda x: jax.nn.softmax(2 * x, 1).sum(0))(x), (e / e.sum(1, keepdims=True)).sum(0)),
    (jnp.matmul(x, x.T, precision="highest"), x @ x.T),
    (jnp.sort(x, 1), np.sort(x, 1)),
    (jax.grad(lambda w: jnp.tanh(jnp.matmul(x, w, precision="highest")).sum())(w), x.T @ (1 - np.tanh(x @ w) ** 2)),
]:
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
