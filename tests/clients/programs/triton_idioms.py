"""Triton gives each thread a copy of a scalar. A copy that is dropped races with nothing, and one that is used does."""

import sys

import numpy as np
import triton
import triton.language as tl
from device_array import Array, synchronize, to_device


@triton.jit
def keep_best(best, x, B: tl.constexpr):
    mine = best + tl.program_id(0)
    peak = tl.max(tl.load(x + tl.program_id(0) * B + tl.arange(0, B)), 0)
    if tl.load(mine) < peak:
        tl.store(mine, peak)


@triton.jit
def append(lengths, rows, B: tl.constexpr):
    length = tl.load(lengths + tl.program_id(0))
    tl.store(rows + tl.program_id(0) * B + length, 7)
    tl.store(lengths + tl.program_id(0), length + 1)


@triton.jit
def decay_and_sum(x, sums, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    old = tl.load(x + i)
    tl.store(x + i, old // 2)
    tl.store(sums + tl.program_id(0), tl.sum(old, 0))


@triton.jit
def bump(pointer):
    old = tl.load(pointer)  # faulty
    tl.store(pointer, old + 1)  # faulty
    return old


@triton.jit
def stamp(counters, out, step, WAITS: tl.constexpr, B: tl.constexpr):
    mine = counters + tl.program_id(0) * step
    if WAITS:
        ticket = tl.load(mine)
        tl.debug_barrier()
        tl.store(mine, ticket + 1)
    else:
        ticket = bump(mine)
    tl.store(out + tl.program_id(0) * B + tl.arange(0, B), ticket)


@triton.jit
def fill_by_descriptor(x, B: tl.constexpr):
    tl.make_tensor_descriptor(x, [B], [1], [B]).store([0], tl.arange(0, B))


def numbers(*values):
    return to_device(np.array(values, np.int32))


def correct():
    best = numbers(5, 999)
    keep_best[(2,)](best, numbers(*range(512)), 256)
    assert best.numpy().tolist() == [255, 999]
    lengths, rows = numbers(0, 1), numbers(0, 0, 0, 0)
    append[(2,)](lengths, rows, 2)
    assert (lengths.numpy().tolist(), rows.numpy().tolist()) == ([1, 2], [7, 0, 0, 7])
    for size in (8, 32):
        x, sums = numbers(*[4] * 2 * size), Array(2, np.int32)
        decay_and_sum[(2,)](x, sums, size)
        assert (set(x.numpy()), set(sums.numpy())) == ({2}, {4 * size})
    stamp[(2,)](numbers(0, 0), Array(512, np.int32), 1, True, 256)


def one_dimension():
    triton.set_allocator(lambda size, alignment, stream: Array(size, np.int8))
    x = Array(64, np.int32)
    fill_by_descriptor[(1,)](x, 64)
    assert x.numpy().tolist() == list(range(64))


def within_a_program():
    stamp[(2,)](numbers(0, 0), Array(512, np.int32), 1, False, 256)


def between_programs():
    stamp[(2,)](numbers(0), Array(512, np.int32), 0, False, 256)


globals()[sys.argv[1]]()
synchronize()
