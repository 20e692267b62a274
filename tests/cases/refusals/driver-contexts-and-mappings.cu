// The driver API: handles used in another context, pointer attributes, and the rules of virtual memory.
// expect: output invalid-free
// flags: -lcuda
#include <cuda.h>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

static const char *name(CUresult r) { const char *s = "?"; cuGetErrorName(r, &s); return s; }
#define DRIVER(label, ...) printf("%s: %s\n", label, name(__VA_ARGS__))

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cuInit(0);
  CUcontext first, second;
  cuCtxCreate(&first, nullptr, 0, 0);
  CUmodule module;
  CUfunction f, own;
  const char *text = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }\n";
  cuModuleLoadData(&module, text);
  cuModuleGetFunction(&f, module, "k");
  CUstream s;
  CUevent e;
  cuStreamCreate(&s, 0);
  cuEventCreate(&e, 0);
  cuCtxCreate(&second, nullptr, 0, 0);
  cuModuleLoadData(&module, text);
  cuModuleGetFunction(&own, module, "k");
  DRIVER("launch another context's function", cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
  DRIVER("launch in another context's stream", cuLaunchKernel(own, 1, 1, 1, 1, 1, 1, 0, s, nullptr, nullptr));
  DRIVER("record another context's event", cuEventRecord(e, 0));
  cuCtxSynchronize();
  void *entry;
  DRIVER("an entry point of version 99.0", cuGetProcAddress("cuInit", &entry, 99000, 0, nullptr));

  CUdeviceptr p;
  cuMemAlloc(&p, 100);
  unsigned flag = 0;
  unsigned long long id = 0, later = 0;
  cuPointerGetAttribute(&flag, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, p);
  printf("plain memory can be shared between processes: %u\n", flag & 1);
  cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, p);
  cuMemFree(p), cuMemAlloc(&p, 100);
  cuPointerGetAttribute(&later, CU_POINTER_ATTRIBUTE_BUFFER_ID, p);
  printf("a later allocation has a new id: %d\n", id != later);
  DRIVER("cuMemFree of null", cuMemFree(0));
  DRIVER("cuMemAllocManaged of 0 bytes", cuMemAllocManaged(&p, 0, CU_MEM_ATTACH_GLOBAL));

  const size_t page = 2 << 20;
  CUmemAllocationProp prop{};
  prop.type = CU_MEM_ALLOCATION_TYPE_PINNED, prop.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccessDesc access{prop.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle large, a, b;
  size_t before, after, total, size = 0;
  cuMemGetInfo(&before, &total);
  cuMemCreate(&large, 512 * page, &prop, 0);
  cuMemGetInfo(&after, &total);
  printf("cuMemCreate takes free memory: %d\n", before >= after + 256 * page);
  DRIVER("reserve 64 KiB", cuMemAddressReserve(&p, 65536, 0, 0, 0));
  CUdeviceptr range, base = 0;
  cuMemAddressReserve(&range, 8 * page, 0, 0, 0);
  DRIVER("map part of an allocation", cuMemMap(range + 6 * page, page, 0, large, 0));
  cuMemCreate(&a, 2 * page, &prop, 0), cuMemCreate(&b, 2 * page, &prop, 0);
  DRIVER("map at an offset", cuMemMap(range + 5 * page, page, page, a, 0));
  cuMemMap(range, 2 * page, 0, a, 0), cuMemMap(range + 2 * page, 2 * page, 0, b, 0);
  DRIVER("set access to half of a mapping", cuMemSetAccess(range, page, &access, 1));
  cuMemSetAccess(range, 4 * page, &access, 1);
  cuMemGetAddressRange(&base, &size, range + 3 * page);
  printf("the range around the second of two mappings: pages %d to %d\n", int((base - range) / page), int((base + size - range) / page));
  cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, range);
  printf("its range size attribute: %d pages\n", int(size / page));
  DRIVER("unmap half of a mapping", cuMemUnmap(range, page));
  DRIVER("unmap what was never mapped", cuMemUnmap(range + 4 * page, page));
  DRIVER("cuMemFree of a mapping", cuMemFree(range + 2 * page));
}
