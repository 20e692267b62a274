// What the calls that share memory and events accept, in the process that exports and in one that imports.
// expect: output invalid-free
#include <sys/wait.h>
#include <unistd.h>

#include "statuses.h"

struct Handles {
  cudaIpcMemHandle_t whole, inner, freed;
  cudaIpcEventHandle_t event;
};
constexpr unsigned kLazy = cudaIpcMemLazyEnablePeerAccess;
constexpr size_t kLarge = 4 << 20;  // A GPU shares small allocations by the block that holds them.
__device__ int variable;

static void import(const Handles& h) {
  void *p = nullptr, *again = nullptr;
  cudaEvent_t event, timed;
  cudaIpcMemHandle_t memory;
  cudaIpcEventHandle_t handle;
  cudaPointerAttributes attributes;
  float time;
  STATUS(cudaIpcOpenMemHandle(&p, h.whole, 2));
  STATUS(cudaIpcOpenMemHandle(&p, h.freed, kLazy));
  STATUS(cudaIpcOpenMemHandle(&p, h.whole, kLazy));
  STATUS(cudaIpcOpenMemHandle(&again, h.inner, kLazy));
  printf("a pointer into it gives its start: %d\n", p == again);
  show("values", (int*)p, 3);
  STATUS(cudaPointerGetAttributes(&attributes, p));
  printf("type %d on device %d\n", attributes.type, attributes.device);
  STATUS(cudaIpcGetMemHandle(&memory, p));
  STATUS(cudaIpcCloseMemHandle(p));
  show("while it is still open once", (int*)p, 3);
  STATUS(cudaIpcCloseMemHandle(p));
  STATUS(cudaIpcCloseMemHandle(p));
  STATUS(cudaIpcOpenMemHandle(&p, h.whole, 0));
  STATUS(cudaIpcOpenMemHandle(&p, h.whole, kLazy));
  STATUS(cudaFree(p));
  STATUS(cudaIpcCloseMemHandle(p));

  STATUS(cudaIpcOpenEventHandle(&event, h.event));
  STATUS(cudaEventQuery(event));
  STATUS(cudaEventSynchronize(event));
  STATUS(cudaEventRecord(event));
  cudaEventCreate(&timed);
  cudaEventRecord(timed);
  cudaDeviceSynchronize();
  STATUS(cudaEventElapsedTime(&time, event, timed));
  STATUS(cudaIpcGetEventHandle(&handle, event));
  STATUS(cudaEventDestroy(event));
}

int main() {
  int channel[2];
  Handles h;
  if (pipe(channel) != 0) return 1;
  if (fork() == 0) {
    if (read(channel[0], &h, sizeof h) == sizeof h) import(h);
    return 0;
  }
  int *values = upload(pattern<int>(kLarge)), *gone = allocate<int>(kLarge);
  void *other, *p;
  cudaIpcMemHandle_t memory{};
  cudaIpcEventHandle_t handle{};
  cudaEvent_t event, opened;
  STATUS(cudaIpcOpenMemHandle(&p, memory, kLazy));
  STATUS(cudaIpcOpenEventHandle(&opened, handle));
  STATUS(cudaIpcGetMemHandle(&memory, nullptr));
  STATUS(cudaIpcGetMemHandle(&memory, channel));
  STATUS((cudaMallocHost(&other, 64), cudaIpcGetMemHandle(&memory, other)));
  STATUS((cudaMallocManaged(&other, 64), cudaIpcGetMemHandle(&memory, other)));
  STATUS((cudaMallocAsync(&other, 64, 0), cudaIpcGetMemHandle(&memory, other)));
  STATUS((cudaGetSymbolAddress(&other, variable), cudaIpcGetMemHandle(&memory, other)));
  STATUS(cudaIpcGetMemHandle(&h.whole, values));
  STATUS(cudaIpcGetMemHandle(&h.inner, values + 2));
  STATUS(cudaIpcGetMemHandle(&h.freed, gone));
  STATUS((cudaFree(gone), cudaIpcGetMemHandle(&memory, gone)));
  STATUS(cudaIpcOpenMemHandle(&p, h.whole, kLazy));
  STATUS(cudaIpcCloseMemHandle(nullptr));

  STATUS(cudaEventCreateWithFlags(&event, cudaEventInterprocess));
  STATUS((cudaEventCreateWithFlags(&event, cudaEventDisableTiming), cudaIpcGetEventHandle(&handle, event)));
  STATUS(cudaIpcGetEventHandle(&handle, nullptr));
  STATUS(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
  STATUS(cudaIpcGetEventHandle(&h.event, event));
  STATUS(cudaIpcOpenEventHandle(&opened, h.event));
  if (write(channel[1], &h, sizeof h) != sizeof h) return 1;
  wait(nullptr);
  STATUS(cudaIpcCloseMemHandle(allocate<int>(kLarge)));
}
