// NVTX's memory extension, through which a program's own allocator declares its pools and their pieces. The handle of
// each is its address. These are no calls of CUDA: they never fail, and a stream's host function may make them.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtMemCudaRt.h>

#include <algorithm>

#include "analysis/checks/init/fresh_pieces.h"
#include "analysis/checks/memory/pool_checker.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/process/emulation.h"

namespace cudaemu::nvtx {
namespace {

using analysis::AddressSpan;
using analysis::Pools;
using emulator::HostStack;

/// Null before the first call of CUDA, when there is no memory to declare.
process::Emulation* running() { return device::state().isForkedChild ? nullptr : device::state().emulation.load(); }

/// Null if its check is off.
template <class Wanted>
Wanted* findTool() {
  if (running() == nullptr) return nullptr;
  for (emulator::Tool* tool : running()->tools) {
    if (auto* wanted = dynamic_cast<Wanted*>(tool)) return wanted;
  }
  return nullptr;
}

void change(const char* call, const std::function<void(Pools&, const HostStack&)>& edit) noexcept {
  auto* checker = findTool<analysis::PoolChecker>();
  if (checker == nullptr) return;
  HostStack site = device::caller();
  site.call = call;
  checker->change([&](Pools& pools) { edit(pools, site); });
}

uint64_t addressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
AddressSpan spanOf(const nvtxMemVirtualRangeDesc_t& range) { return {addressOf(range.ptr), range.size}; }

/// A later version of NVTX may have larger elements.
template <class Element>
std::vector<Element> batchOf(const void* first, size_t count, size_t stride) {
  std::vector<Element> elements;
  for (size_t n = 0; first != nullptr && n < count; ++n)
    elements.push_back(
        *reinterpret_cast<const Element*>(static_cast<const char*>(first) + n * std::max(stride, sizeof(Element))));
  return elements;
}

template <class Batch>
std::vector<nvtxMemVirtualRangeDesc_t> rangesOf(const Batch* batch, size_t Batch::* count) {
  if (batch == nullptr || batch->regionType != NVTX_MEM_TYPE_VIRTUAL_ADDRESS) return {};
  return batchOf<nvtxMemVirtualRangeDesc_t>(batch->regionDescElements, batch->*count, batch->regionDescElementSize);
}

std::string nameOf(uint32_t type, nvtxMessageValue_t message) {
  return type == NVTX_MESSAGE_TYPE_ASCII && message.ascii != nullptr ? message.ascii : "";
}

nvtxMemHeapHandle_t registerHeap(nvtxDomainHandle_t /*domain*/, const nvtxMemHeapDesc_t* heap) {
  if (heap == nullptr || heap->type != NVTX_MEM_TYPE_VIRTUAL_ADDRESS || heap->typeSpecificDesc == nullptr)
    return reinterpret_cast<nvtxMemHeapHandle_t>(intptr_t{-1});
  const AddressSpan span = spanOf(*static_cast<const nvtxMemVirtualRangeDesc_t*>(heap->typeSpecificDesc));
  change("nvtxMemHeapRegister", [&](Pools& pools, const HostStack& site) {
    pools.addPool({span,
                   heap->usage != NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                   {nameOf(heap->messageType, heap->message), site}});
  });
  return reinterpret_cast<nvtxMemHeapHandle_t>(span.begin);
}

void unregisterHeap(nvtxDomainHandle_t /*domain*/, nvtxMemHeapHandle_t heap) {
  change("nvtxMemHeapUnregister", [&](Pools& pools, const HostStack& /*site*/) { pools.removePool(addressOf(heap)); });
}

void resetHeap(nvtxDomainHandle_t /*domain*/, nvtxMemHeapHandle_t heap) {
  change("nvtxMemHeapReset", [&](Pools& pools, const HostStack& site) { pools.reset(addressOf(heap), site); });
}

void registerRegions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsRegisterBatch_t* batch) {
  const auto ranges = rangesOf(batch, &nvtxMemRegionsRegisterBatch_t::regionCount);
  std::vector<AddressSpan> handedOut;
  change("nvtxMemRegionsRegister", [&](Pools& pools, const HostStack& site) {
    for (const auto& range : ranges) {
      if (pools.addPiece(addressOf(batch->heap), spanOf(range), site)) handedOut.push_back(spanOf(range));
    }
  });
  auto* fresh = findTool<analysis::FreshPieces>();
  for (const auto [begin, size] : handedOut) {
    const emulator::Allocation* whole = running()->memory.holding(begin, size);
    if (fresh != nullptr && whole != nullptr) fresh->add(*whole, begin, size);
  }
  for (size_t n = 0; n < ranges.size() && batch->regionHandleElementsOut != nullptr; ++n)
    batch->regionHandleElementsOut[n] = reinterpret_cast<nvtxMemRegionHandle_t>(addressOf(ranges[n].ptr));
}

void resizeRegions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsResizeBatch_t* batch) {
  change("nvtxMemRegionsResize", [&](Pools& pools, const HostStack& site) {
    for (const auto& range : rangesOf(batch, &nvtxMemRegionsResizeBatch_t::regionDescCount))
      pools.resizePiece(spanOf(range), site);
  });
}

void unregisterRegions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsUnregisterBatch_t* batch) {
  if (batch == nullptr) return;
  change("nvtxMemRegionsUnregister", [&](Pools& pools, const HostStack& site) {
    for (const auto& region : batchOf<nvtxMemRegionRef_t>(batch->refElements, batch->refCount, batch->refElementSize))
      pools.freePiece(addressOf(region.pointer), site);
  });
}

void nameRegions(nvtxDomainHandle_t /*domain*/, const nvtxMemRegionsNameBatch_t* batch) {
  if (batch == nullptr) return;
  change("nvtxMemRegionsName", [&](Pools& pools, const HostStack& /*site*/) {
    for (const auto& each :
         batchOf<nvtxMemRegionNameDesc_t>(batch->regionElements, batch->regionCount, batch->regionElementSize))
      pools.namePiece(addressOf(each.region.pointer), nameOf(each.nameType, each.name));
  });
}

void markInitialised(nvtxDomainHandle_t /*domain*/, cudaStream_t /*stream*/, uint8_t /*isPerThreadStream*/,
                     const nvtxMemMarkInitializedBatch_t* batch) {
  auto* fresh = findTool<analysis::FreshPieces>();
  if (fresh == nullptr) return;
  for (const auto& range : rangesOf(batch, &nvtxMemMarkInitializedBatch_t::regionDescCount)) {
    if (const emulator::Allocation* whole = running()->memory.holding(addressOf(range.ptr), range.size))
      fresh->markWritten(*whole, addressOf(range.ptr), range.size);
  }
}

}  // namespace
}  // namespace cudaemu::nvtx

/// Each library that uses an extension of NVTX calls this once, through `injection/nvtx.cpp`.
extern "C" [[gnu::visibility("default")]] int cudaemuAttachToNvtx(nvtxExtModuleInfo_t* extension) {
  using namespace cudaemu::nvtx;
  if (extension->moduleId != NVTX_EXT_MODULEID_MEM || extension->compatId != NVTX_EXT_COMPATID_MEM ||
      extension->segmentsCount == 0)
    return 0;
  const auto set = [&](size_t slot, auto* function) {
    if (slot < extension->segments->slotCount)
      extension->segments->functionSlots[slot] = reinterpret_cast<intptr_t>(function);
  };
  set(NVTX3EXT_CBID_nvtxMemHeapRegister, registerHeap);
  set(NVTX3EXT_CBID_nvtxMemHeapUnregister, unregisterHeap);
  set(NVTX3EXT_CBID_nvtxMemHeapReset, resetHeap);
  set(NVTX3EXT_CBID_nvtxMemRegionsRegister, registerRegions);
  set(NVTX3EXT_CBID_nvtxMemRegionsResize, resizeRegions);
  set(NVTX3EXT_CBID_nvtxMemRegionsUnregister, unregisterRegions);
  set(NVTX3EXT_CBID_nvtxMemRegionsName, nameRegions);
  set(NVTX3EXT_CBID_nvtxMemCudaMarkInitialized, markInitialised);
  return 1;
}
