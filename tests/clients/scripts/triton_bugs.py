"""Triton kernels with one planted bug each. Run one item at a time. Right result: the kind of finding named beside
FAULT, at that line of this file."""
import numpy as np
import triton
import triton.language as tl
from device_array import Array, synchronize, to_device
from items import bug, main

ones = lambda n: to_device(np.ones(n, np.float32))

@triton.jit
def unmasked_store_kernel(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, i < n, other=0.0)
    tl.store(out + i, v * 2)  # FAULT out-of-bounds

@bug("out-of-bounds")
def unmasked_store():
    unmasked_store_kernel[(4,)](ones(1000), Array(1000), 1000, 256); synchronize()

@triton.jit
def unmasked_load_kernel(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i)  # FAULT out-of-bounds
    tl.store(out + i, v * 2, i < n)

@bug("out-of-bounds")
def unmasked_load():
    unmasked_load_kernel[(4,)](ones(1001), Array(1001), 1001, 256); synchronize()

@triton.jit
def plain_sum_kernel(x, total, B: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * B + tl.arange(0, B)), 0)
    old = tl.load(total)  # FAULT global-race
    tl.store(total, old + part)  # FAULT global-race

@bug("global-race")
def sum_without_atomic():
    plain_sum_kernel[(4,)](ones(1024), ones(1), 256); synchronize()

@triton.jit
def reverse_kernel(x, scratch, out, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(scratch + i, tl.load(x + i) + i)  # FAULT global-race
    tl.store(out + i, tl.load(scratch + B - 1 - i))  # FAULT global-race

@bug("global-race")
def reread_without_barrier():
    reverse_kernel[(1,)](ones(256), ones(256), Array(256), 256); synchronize()

@triton.jit
def accumulate_kernel(x, total, B: tl.constexpr):
    i = tl.arange(0, B)
    old = tl.load(total + i)  # FAULT uninitialised
    tl.store(total + i, old + tl.load(x + i))

@bug("uninitialized-read")
def accumulate_into_empty():
    accumulate_kernel[(1,)](ones(256), Array(256), 256); synchronize()

@triton.jit
def ragged_matmul_kernel(a, b, c, K, B: tl.constexpr):
    j = tl.arange(0, B)
    total = tl.zeros((B, B), tl.float32)
    for k in range(0, K, B):
        left = tl.load(a + j[:, None] * K + k + j[None, :], k + j[None, :] < K, other=0.0)
        right = tl.load(b + (k + j[:, None]) * B + j[None, :])  # FAULT out-of-bounds
        total = tl.dot(left, right, total)
    tl.store(c + j[:, None] * B + j[None, :], total)

@bug("out-of-bounds")
def matmul_without_k_mask():
    half = lambda n: to_device(np.ones(n, np.float16))
    ragged_matmul_kernel[(1,)](half(64 * 208), half(208 * 64), Array(64 * 64), 208, 64); synchronize()

@triton.jit
def relaxed_lock_kernel(total, lock, B: tl.constexpr):
    j = tl.arange(0, B)
    while tl.atomic_cas(lock, 0, 1, sem="relaxed") == 1:
        pass
    tl.store(total + j, tl.load(total + j) + 1)  # FAULT global-race
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem="relaxed")

@bug("global-race")
def relaxed_lock():
    relaxed_lock_kernel[(4,)](ones(256), to_device(np.zeros(1, np.int32)), 256); synchronize()

if __name__ == "__main__":
    main()
