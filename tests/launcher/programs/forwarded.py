"""Calls the names that only lead to another, as a program would that was built with the fatbin's toolkit."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

cuda = ctypes.CDLL("libcudart.so.13")
fatbin = ctypes.create_string_buffer(Path(sys.argv[1]).read_bytes())
cuda["__cudaRegisterFatBinary"]((c_uint64 * 3)(1 << 32 | 0x466243B1, ctypes.addressof(fatbin)))
is_cuda_12 = sys.argv[2] == "12"


def stream_id(name, stream):
    number = c_uint64()
    assert cuda[name](c_void_p(stream), byref(number)) == 0
    return number.value


legacy, own = stream_id("cudaStreamGetId", 1), stream_id("cudaStreamGetId", 2)
assert legacy != own
for name in ("cudaStreamGetId", "cuStreamGetId"):
    assert (stream_id(name + "_ptsz", 0), stream_id(name, 0)) == (own, legacy)

# CUDA 12's batch has one more parameter, on the stack, for the index of a copy that failed. Neither takes the legacy stream.
source, target, failed = c_uint64(42), c_uint64(), c_size_t(7)
in_stream_order = (ctypes.c_int * 6)(1)
batch = [byref(c_void_p(ctypes.addressof(each))) for each in (target, source)]
batch += [byref(c_size_t(8)), c_size_t(1), in_stream_order, byref(c_size_t(0)), c_size_t(1)]
batch += [byref(failed), None] if is_cuda_12 else [None]
assert cuda.cudaMemcpyBatchAsync(*batch) == 1
assert cuda.cudaMemcpyBatchAsync_ptsz(*batch) == 0
assert cuda.cudaDeviceSynchronize() == 0
assert (target.value, failed.value) == (42, c_size_t(-1).value if is_cuda_12 else 7)

# Only the runtime's own calls set its last error.
assert cuda.cudaGetLastError() == 1
assert (cuda.cuStreamCreate(None, 0), cuda.cublasCreate_v2(None), cuda.cudaGetLastError()) == (1, 7, 0)
