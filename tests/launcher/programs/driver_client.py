"""A client as small as can be. ctypes releases the GIL for each call, as Triton and CuPy do."""

import ctypes
import sys
import threading

cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)


def compiled(source):
    nvrtc, program, size = ctypes.CDLL("libnvrtc.so.13"), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"in_memory.cu", 0, None, None)
    nvrtc.nvrtcCompileProgram(program, 0, None)
    nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size))
    image = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetPTX(program, image)
    return image


def überlauf(image):
    module, kernel, memory = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuCtxSetCurrent(context)
    assert cuda.cuModuleLoadData(ctypes.byref(module), image) == 0
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"fill")
    cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(16))  # allocation
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 5, 1, 1, 0, None, ctypes.byref(ctypes.pointer(memory)), None)  # launch
    cuda.cuCtxSynchronize()


with open(sys.argv[1], "rb") as file:
    given = file.read()
thread = threading.Thread(target=überlauf, args=[given if given.startswith(b"\x7fELF") else compiled(given)])
thread.start()
while thread.is_alive():  # It holds the GIL whenever it can.
    pass
