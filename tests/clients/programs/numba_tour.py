"""Numba kernels, each result compared with NumPy's. The arguments name the parts to run."""

import math
import sys

import numpy as np
from numba import cuda, float32
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

rng = np.random.default_rng(1)
TILE = 16


@cuda.jit
def wave(x, y):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        y[i] = math.sin(x[i]) * 2


@cuda.jit
def multiply(a, b, c):
    left, right = cuda.shared.array((TILE, TILE), float32), cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def count(states, bins):
    for _ in range(100):
        cuda.atomic.add(bins, int(xoroshiro128p_uniform_float32(states, cuda.grid(1)) * 4), 1)


@cuda.jit
def unguarded(y):
    y[cuda.grid(1)] = 1  # out-of-bounds


@cuda.jit
def reverse(y):
    row = cuda.shared.array(64, float32)
    row[cuda.threadIdx.x] = cuda.threadIdx.x  # shared-race
    y[cuda.threadIdx.x] = row[63 - cuda.threadIdx.x]


def correct():
    x, stream = rng.standard_normal(3000), cuda.stream()
    y = cuda.device_array_like(x, stream)
    wave[4, 128, stream](cuda.to_device(x, stream), y)
    result = y.copy_to_host(stream=stream)
    stream.synchronize()
    np.testing.assert_allclose(result, np.sin(x) * 2, atol=1e-12)

    a, b = rng.standard_normal((2, 48, 48)).astype(np.float32)
    c = cuda.managed_array(a.shape, a.dtype)
    multiply[(3, 3), (TILE, TILE)](cuda.to_device(a), cuda.to_device(b), c)
    cuda.synchronize()
    np.testing.assert_allclose(c, a @ b, atol=1e-4)

    bins = cuda.to_device(np.zeros(4, np.int32))
    count[2, 64](create_xoroshiro128p_states(128, seed=1), bins)
    assert bins.copy_to_host().sum() == 12800 and bins.copy_to_host().min() > 3000
    assert cuda.reduce(lambda p, q: p + q)(np.arange(5000.0)) == np.arange(5000.0).sum()


def faulty():
    unguarded[1, 128](cuda.device_array(100, np.float32))
    reverse[1, 64](cuda.device_array(64, np.float32))
    cuda.synchronize()


for part in sys.argv[1:]:
    globals()[part]()
