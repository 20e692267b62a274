"""What a CuPy user does first, each result compared with NumPy's. The arguments name the parts to run."""

import sys

import cupy as cp
import numpy as np
from cupy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(1)
a, b = rng.standard_normal((2, 96, 64)).astype(np.float32)


def elementwise():
    x, y = cp.asarray(a), cp.asarray(b)
    assert_allclose(cp.exp(x) * y + 2, np.exp(a) * b + 2, atol=1e-5)
    assert_array_equal(x.T[::2, 3:].copy(), a.T[::2, 3:])
    assert_array_equal(cp.ElementwiseKernel("T p, T q", "T r", "r = max(p, q)", "larger")(x, y), np.maximum(a, b))
    assert_array_equal(x[x > 1], a[a > 1])


def reductions():
    x = cp.asarray(a)
    assert_allclose(x.sum(), a.sum(), rtol=1e-4)
    assert_allclose(x.mean(axis=0), a.mean(axis=0), atol=1e-5)
    assert_array_equal(x.max(axis=1), a.max(axis=1))
    assert int(x.argmin()) == a.argmin()
    assert_array_equal(cp.arange(5000).cumsum(), np.arange(5000).cumsum())


def raw_kernel():
    source = """extern "C" __global__ void reverse(const float* from, float* to) {
      __shared__ float row[64];
      row[threadIdx.x] = from[blockIdx.x * 64 + threadIdx.x];
      __syncthreads();
      to[blockIdx.x * 64 + threadIdx.x] = row[63 - threadIdx.x];
    }"""
    to = cp.empty(a.shape, cp.float32)
    cp.RawKernel(source, "reverse")((96,), (64,), (cp.asarray(a), to))
    assert_array_equal(to, a[:, ::-1])


def products():
    for kind, tolerance in (np.float32, 1e-4), (np.float64, 1e-12), (np.complex64, 1e-4), (np.float16, 0.05):
        p, q = a.astype(kind), b.astype(kind)
        assert_allclose(cp.asarray(p) @ cp.asarray(q).T, p @ q.T, atol=tolerance)
    p, q = a.reshape(6, 16, 64), b.reshape(6, 64, 16)
    assert_allclose(cp.asarray(p) @ cp.asarray(q), p @ q, atol=1e-4)
    assert_allclose(cp.asarray(p)[:, None] @ cp.asarray(q)[:2], p[:, None] @ q[:2], atol=1e-4)
    systems, right = p[:, :, :16] + 8 * np.eye(16, dtype=np.float32), q[:, :16]
    assert_allclose(cp.linalg.solve(cp.asarray(systems), cp.asarray(right)), np.linalg.solve(systems, right), atol=1e-4)
    assert_allclose(cp.linalg.inv(cp.asarray(systems)), np.linalg.inv(systems), atol=1e-4)


def sorting():
    values = rng.permutation(20000).astype(np.int32)
    assert_array_equal(cp.sort(cp.asarray(values)), np.sort(values))
    assert_array_equal(cp.argsort(cp.asarray(values)), np.argsort(values))
    assert_array_equal(cp.sort(cp.asarray(a), axis=1), np.sort(a, axis=1))


def selections():
    values = rng.permutation(80000).astype(np.int32)
    x = cp.asarray(values)
    assert_array_equal(cp.nonzero(x % 3 == 0)[0], np.nonzero(values % 3 == 0)[0])
    assert_array_equal(np.sort(cp.partition(x, 20)[:21].get()), np.arange(21))
    assert_array_equal(np.sort(values[cp.argpartition(x[:2000], 20)[:21].get()]), np.sort(values[:2000])[:21])


def draw_from(source):
    uniform, normal = source.uniform(size=20000).get(), source.standard_normal(20000).get()
    assert 0 <= uniform.min() < uniform.max() <= 1 and abs(uniform.mean() - 0.5) < 0.01
    assert abs(normal.mean()) < 0.03 and abs(normal.std() - 1) < 0.03


def random():
    draw_from(cp.random.RandomState(3))


def generator():
    draw_from(cp.random.default_rng(3))


def streams_and_pools():
    first, second = cp.cuda.Stream(non_blocking=True), cp.cuda.Stream(non_blocking=True)
    with first:
        x = cp.asarray(a) * 2
        second.wait_event(first.record())
    with second:
        y = x + 1
        second.begin_capture()
        y += x
        graph = second.end_capture()
        graph.launch()
        graph.launch()
        assert_allclose(y, a * 6 + 1, atol=1e-5)
    before = cp.get_default_memory_pool().used_bytes()
    del x, y, graph
    assert before - cp.get_default_memory_pool().used_bytes() == 2 * a.nbytes
    cp.get_default_memory_pool().free_all_blocks()
    for allocator in cp.cuda.MemoryAsyncPool().malloc, cp.cuda.malloc_managed:
        with cp.cuda.using_allocator(allocator):
            assert_array_equal(cp.asarray(a) * 2, a * 2)


def overrun():
    source = 'extern "C" __global__ void clear(float* p) {\n  p[threadIdx.x] = 0;\n}'
    cp.RawKernel(source, "clear")((1,), (101,), (cp.empty(100, cp.float32),))


def numerics():
    from cupyx.scipy.sparse import csr_matrix

    x = cp.asarray(a)
    assert_allclose(cp.fft.rfft2(x), np.fft.rfft2(a), atol=1e-3)
    assert_allclose(cp.linalg.svd(x, compute_uv=False), np.linalg.svd(a, compute_uv=False), atol=1e-4)
    assert_allclose(csr_matrix(x * (x > 1)) @ cp.asarray(b[0]), (a * (a > 1)) @ b[0], atol=1e-4)


for part in sys.argv[1:]:
    globals()[part]()
