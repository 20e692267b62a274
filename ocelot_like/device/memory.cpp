#include "ocelot_like/device/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "emulator/memory/address_space.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/process/host_memory.h"

namespace cudaemu::device {
namespace {

using emulator::Allocation;
using emulator::MemoryKind;

constexpr uint64_t kPoolChunk = 32 << 20;
/// Memory that a GPU would use again still has addresses of its own here, so the host may run only so far ahead.
constexpr uint64_t kMostReusable = uint64_t{1} << 40;

Accounts& accounts() { return state().accounts; }
uint64_t addressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
void* pointerTo(const Ownership& ownership) { return reinterpret_cast<void*>(ownership.allocation->base); }

Accounts::Place placeOf(cudaMemLocation location, cudaMemAllocationType type) {
  const bool isDevice = location.type == cudaMemLocationTypeDevice;
  if (isDevice) requireDevice(location.id);
  require(type == cudaMemAllocationTypeManaged ||
          (type == cudaMemAllocationTypePinned && location.type != cudaMemLocationTypeInvalid));
  return {isDevice, isDevice ? location.id : 0, type};
}

/// Frees in stream order. From the call on, a GPU's pool counts the bytes as free.
class QueuedRelease : public emulator::Release {
 public:
  QueuedRelease(const emulator::HostStack& site, Allocation& freed)
      : Release(site, machine().memory, freed),
        reusable_(accounts().reusable[freed.device]),
        size_(freed.kind == MemoryKind::Device ? freed.size : 0) {
    reusable_ += size_;
  }

 private:
  void finish() override { reusable_ -= size_; }

  std::atomic<uint64_t>& reusable_;
  uint64_t size_;
};

/// Whether it outlives its context, as stream-ordered memory does.
bool belongsToDevice(const Ownership& ownership) { return ownership.pool || ownership.outstanding; }

void outdateForeignMemory(const Allocation& changed) {
  std::erase_if(accounts().foreignMemory, [&](const auto& entry) { return entry.first != changed.device; });
}

Ownership& hold(MemoryKind kind, uint64_t size, unsigned flags, Context& context, int ordinal) {
  require(kind != MemoryKind::Device || size <= freeDeviceBytes(ordinal), cudaErrorMemoryAllocation);
  Allocation* allocation =
      machine().memory.allocate({.kind = kind, .size = size, .device = ordinal, .flags = flags, .origin = {caller()}});
  if (allocation == nullptr && size <= gpu().memoryBytes()) throw std::bad_alloc();  // A GPU would have had room.
  require(allocation != nullptr, cudaErrorMemoryAllocation);
  outdateForeignMemory(*allocation);
  return accounts().ownerships[allocation->base] = {allocation, &context};
}

/// Takes it off the books. Its memory is still to be freed.
Allocation& drop(const Ownership& ownership) {
  Allocation& allocation = *ownership.allocation;
  if (ownership.pool) ownership.pool->used -= allocation.size;
  if (ownership.graphMemory != nullptr && !ownership.outstanding)
    accounts().reusable[allocation.device] -= allocation.size;
  accounts().advice.erase(allocation.base);
  outdateForeignMemory(allocation);
  const auto entry = accounts().ownerships.extract(allocation.base);
  return allocation;
}

/// Likewise for a free that is about to be queued.
Allocation& dropUntilFreed(const Ownership& ownership) {
  Allocation& allocation = drop(ownership);
  if (machine().scheduler.isIdle()) {
    accounts().queuedFrees.clear();
    machine().memory.trim();
  }
  accounts().queuedFrees.insert(allocation.base);
  return allocation;
}

void freeNow(Allocation& allocation) {
  machine().memory.free(allocation, {caller()});
  if (machine().scheduler.isIdle()) machine().memory.trim();
}

/// Frees memory whose end the checks have seen already.
emulator::OperationPtr releaseAfter(const Placement& placement, Allocation& allocation) {
  std::atomic<uint64_t>& reusable = accounts().reusable[allocation.device];
  const uint64_t size = allocation.kind == MemoryKind::Device ? allocation.size : 0;
  reusable += size;
  const auto free = [&allocation, &reusable, size, origin = emulator::Origin{caller()}] {
    // If a free node has freed it, that is the place to name.
    machine().memory.free(allocation, std::exchange(allocation.isFreed, false) ? allocation.freed : origin);
    reusable -= size;
  };
  return placement.submit(std::make_shared<emulator::Callback>(emulator::Operation::Kind::Task, caller(), free));
}

/// A GPU does not wait for the users of a pool's memory, so the checks see a free that follows none of them. The bytes
/// stay until those have ended.
void releasePooled(Allocation& allocation, Context& context) {
  const emulator::OperationPtr users = context.join();
  const emulator::OperationPtr edge = Placement{context, 0, {}}.submit(
      std::make_shared<emulator::LifetimeEdge>(emulator::Operation::Kind::Free, caller(), allocation));
  if (users && !users->isComplete()) return context.adopt(releaseAfter({context, 0, {users, edge}}, allocation));
  waitQuietlyFor(edge);
  accounts().queuedFrees.erase(allocation.base);
  freeNow(allocation);
  context.settle();
}

/// Fails, with a finding, unless this kind of call may free the pointer.
Ownership& ownershipToFree(const void* pointer, bool isHost) {
  const uint64_t address = addressOf(pointer);
  const Allocation* allocation = machine().memory.near(address);
  HostBug bug{.what = "is given a pointer that CUDA did not allocate", .allocation = allocation};
  if (allocation == nullptr) {
    bug.note = fmt::format("The address {:#x} is in no allocation of CUDA's.", address);
  } else if (address != allocation->base) {
    bug.what = "is given a pointer that is not the start of an allocation";
    bug.note = fmt::format("It {}.", describePosition(*allocation, address, 1));
  } else if (Ownership* ownership = ownershipOf(*allocation);
             isReleased(*allocation) ||
             (ownership != nullptr && ownership->graphMemory != nullptr && !ownership->outstanding)) {
    bug.what = "frees memory that is already freed";
  } else if (ownership == nullptr || allocation->kind == MemoryKind::Registered ||
             isHost != (allocation->kind == MemoryKind::Pinned)) {
    bug.what = "is given memory that it cannot free";
    bug.note = fmt::format("The pointer {}.", describePosition(*allocation, address, 1));
    bug.hint = "cudaFree goes with cudaMalloc and cudaMallocManaged, and cudaFreeHost with cudaMallocHost";
  } else if (mustBeClosed(*allocation)) {
    bug.what = "is given another process's memory";
    bug.hint = "close it with cudaIpcCloseMemHandle";
  } else {
    return *ownership;
  }
  reportInvalidFree(bug);
  fail(cudaErrorInvalidValue);
}

}  // namespace

Pool::Pool(const cudaMemPoolProps& wanted) : properties(wanted) {
  placeOf(wanted.location, wanted.allocType);
  access[{wanted.location.type, wanted.location.id}] = cudaMemAccessFlagsProtReadWrite;
}

std::shared_ptr<Pool> Pool::defaultAt(cudaMemLocation location, cudaMemAllocationType type) {
  std::shared_ptr<Pool>& pool = accounts().defaultPools[placeOf(location, type)];
  if (!pool) {
    cudaMemPoolProps properties{};
    properties.allocType = type;
    properties.location = location;
    pool = std::make_shared<Pool>(properties);
    pool->isDefault = true;
  }
  return pool;
}

cudaMemPool_t& Pool::choiceAt(cudaMemLocation location, cudaMemAllocationType type) {
  return accounts().chosenPools[placeOf(location, type)];
}

std::shared_ptr<Pool> Pool::currentAt(cudaMemLocation location, cudaMemAllocationType type) {
  const std::shared_ptr<Pool> chosen = tryFind<Pool>(choiceAt(location, type));
  return chosen ? chosen : defaultAt(location, type);
}

void Pool::take(uint64_t size) {
  mostUsed = std::max(mostUsed, used += size);
  reserved = std::max(reserved, emulator::roundUp(used, kPoolChunk));
  mostReserved = std::max(mostReserved, reserved);
}

void Pool::trimTo(uint64_t kept) {
  if (kept < reserved) reserved = emulator::roundUp(std::max(used, kept), kPoolChunk);
}

GraphMemory::GraphMemory(const cudaMemAllocNodeParams& wanted) : parameters(wanted) {
  const cudaMemLocation location = wanted.poolProps.location;
  require(wanted.bytesize != 0 && location.type == cudaMemLocationTypeDevice);
  placeOf(location, wanted.poolProps.allocType);
  Ownership& ownership = hold(MemoryKind::Device, wanted.bytesize, 0, Context::current(), location.id);
  ownership.graphMemory = this;
  accounts().reusable[location.id] += wanted.bytesize;
  parameters.dptr = pointerTo(ownership);
  parameters.accessDescs = nullptr;
  parameters.accessDescCount = 0;
  mostGraphBytes(location.id) = std::max(mostGraphBytes(location.id), graphBytes(location.id));
}

GraphMemory::~GraphMemory() {
  const auto found = accounts().ownerships.find(addressOf(parameters.dptr));
  if (found == accounts().ownerships.end()) return;
  const Placement afterAll{*found->second.context, 0, {found->second.context->join()}};
  releaseAfter(afterAll, drop(found->second));
}

std::shared_ptr<GraphMemory> GraphMemory::of(const void* pointer) {
  const auto found = accounts().ownerships.find(addressOf(pointer));
  require(found != accounts().ownerships.end());
  return at(found->second.graphMemory).shared_from_this();
}

bool GraphMemory::isOutstanding() const {
  const auto found = accounts().ownerships.find(addressOf(parameters.dptr));
  return found != accounts().ownerships.end() && found->second.outstanding;
}

void GraphMemory::setOutstanding(bool outstanding) {
  const std::shared_ptr<GraphMemory> self = shared_from_this();
  const auto found = accounts().ownerships.find(addressOf(parameters.dptr));
  require(found != accounts().ownerships.end());
  if (outstanding == (found->second.outstanding != nullptr)) return;
  found->second.outstanding = outstanding ? self : nullptr;
  std::atomic<uint64_t>& reusable = accounts().reusable[found->second.allocation->device];
  outstanding ? reusable -= parameters.bytesize : reusable += parameters.bytesize;
}

void* allocate(MemoryKind kind, uint64_t size, unsigned flags) {
  Context& context = Context::current();
  if (size == 0) return nullptr;
  Capture::requireNoneForbids();
  return pointerTo(hold(kind, size, flags, context, context.device.ordinal));
}

void* allocateAsync(uint64_t size, const std::shared_ptr<Pool>& pool, Stream& stream) {
  if (!stream.capture) stream.requireUnaffectedByCaptures();
  if (size == 0) return nullptr;
  const cudaMemPoolProps& properties = pool->properties;
  if (stream.capture) {
    require(properties.location.type == cudaMemLocationTypeDevice, cudaErrorNotSupported);
    const auto memory = std::make_shared<GraphMemory>(cudaMemAllocNodeParams{properties, nullptr, 0, size, nullptr});
    stream.enqueue(AllocationWork{memory});
    return memory->parameters.dptr;
  }
  const uint64_t most = emulator::roundUp(properties.maxSize, kPoolChunk);
  require(most == 0 || (size <= most && pool->used + size <= most), cudaErrorMemoryAllocation);
  const bool isDevice = properties.location.type == cudaMemLocationTypeDevice;
  MemoryKind kind = isDevice ? MemoryKind::Device : MemoryKind::Pinned;
  if (properties.allocType == cudaMemAllocationTypeManaged) kind = MemoryKind::Managed;
  if (accounts().reusable[stream.context.device.ordinal] > kMostReusable) {
    waitQuietlyFor(stream.last());
    if (machine().scheduler.isIdle()) machine().memory.trim();
  }
  void* pointer = nullptr;
  stream.enqueueDirectly([&](const Placement& placement) {
    Ownership& ownership =
        hold(kind, size, 0, stream.context, isDevice ? properties.location.id : stream.context.device.ordinal);
    ownership.pool = pool;
    pool->take(size);
    pointer = pointerTo(ownership);
    return placement.submit(
        std::make_shared<emulator::LifetimeEdge>(emulator::Operation::Kind::Allocate, caller(), *ownership.allocation));
  });
  return pointer;
}

void release(void* pointer, bool isHost) {
  Context::current();
  Capture::requireNoneForbids();
  if (pointer == nullptr) return;
  Ownership& ownership = ownershipToFree(pointer, isHost);
  Context& context = *ownership.context;
  if (ownership.graphMemory != nullptr)
    return context.adopt(submit(FreeWork{ownership.outstanding}, caller(), {context, 0, {context.join()}}));
  const bool isPooled = ownership.pool != nullptr;
  Allocation& allocation = drop(ownership);
  accounts().queuedFrees.insert(allocation.base);
  if (isPooled) return releasePooled(allocation, context);
  waitFor(context.join());
  accounts().queuedFrees.erase(allocation.base);
  freeNow(allocation);
  context.settle();
}

void releaseAsync(void* pointer, Stream& stream) {
  if (!stream.capture) stream.requireUnaffectedByCaptures();
  if (pointer == nullptr) return;
  if (stream.capture) return void(stream.enqueue(FreeWork{GraphMemory::of(pointer)}));
  const Allocation* near = allocationAt(pointer);
  const Ownership* pooled = near == nullptr ? nullptr : ownershipOf(*near);
  const Ownership& ownership =
      ownershipToFree(pointer, pooled != nullptr && pooled->pool && near->kind == MemoryKind::Pinned);
  if (ownership.graphMemory != nullptr) return void(stream.enqueue(FreeWork{ownership.outstanding}));
  require(ownership.pool || ownership.allocation->kind != MemoryKind::Managed, cudaErrorNotSupported);
  Allocation& allocation = dropUntilFreed(ownership);
  stream.enqueueDirectly([&](const Placement& placement) {
    return placement.submit(std::make_shared<QueuedRelease>(caller(), allocation));
  });
}

emulator::OperationPtr releaseAt(const Placement& placement, void* pointer, const emulator::HostStack& site) {
  return placement.submit(std::make_shared<QueuedRelease>(site, dropUntilFreed(ownershipToFree(pointer, false))));
}

void registerHost(void* start, uint64_t size, unsigned flags) {
  Context& context = Context::current();
  Capture::requireNoneForbids();
  const bool writes = (flags & cudaHostRegisterReadOnly) == 0;
  require(size != 0 && machine().memory.nearOwned(addressOf(start)) == nullptr &&
          process::isHostAccessible(start, size, writes));
  Allocation* allocation = machine().memory.registerHost(
      start, {.size = size, .device = context.device.ordinal, .flags = flags, .origin = {caller()}});
  require(allocation != nullptr, cudaErrorHostMemoryAlreadyRegistered);
  accounts().ownerships[allocation->base] = {allocation, &context};
}

void unregisterHost(void* start) {
  Capture::requireNoneForbids();
  waitFor(Context::current().join());
  const Allocation* allocation = allocationAt(start);
  require(allocation != nullptr, start == nullptr ? cudaErrorInvalidValue : cudaErrorHostMemoryNotRegistered);
  require(allocation->kind == MemoryKind::Registered && allocation->base == addressOf(start));
  freeNow(drop(at(ownershipOf(*allocation))));
}

Allocation* allocationAt(const void* pointer, uint64_t size) {
  Allocation* allocation = machine().memory.near(addressOf(pointer));
  if (allocation == nullptr || allocation->contains(addressOf(pointer), size)) return allocation;
  // A graph's memory comes and goes as the device gets there, which the host must not see.
  const uint64_t offset = addressOf(pointer) - allocation->base;
  const bool isWithin = offset < allocation->size && size <= allocation->size - offset;
  return isWithin && ownershipOf(*allocation) != nullptr ? allocation : nullptr;
}

Ownership* ownershipOf(const Allocation& allocation) {
  const auto found = accounts().ownerships.find(allocation.base);
  return found == accounts().ownerships.end() || found->second.allocation != &allocation ? nullptr : &found->second;
}

bool isReleased(const Allocation& allocation) {
  return (allocation.accessible != allocation.size || accounts().queuedFrees.contains(allocation.base)) &&
         ownershipOf(allocation) == nullptr;
}

Advice& adviceFor(const void* pointer, uint64_t size) {
  const Allocation& allocation = at(allocationAt(pointer, size));
  require(size != 0 && allocation.kind == MemoryKind::Managed);
  return accounts().advice[allocation.base];
}

uint64_t freeDeviceBytes(int ordinal) {
  // In this order, a free that lands between the two readings cannot make the device look fuller.
  const uint64_t reusable = accounts().reusable[ordinal];
  const uint64_t mapped = machine().memory.bytesInUse(ordinal, MemoryKind::Device) + accounts().physicalBytes[ordinal];
  return gpu().memoryBytes() - std::min(gpu().memoryBytes(), mapped - std::min(mapped, reusable));
}

uint64_t graphBytes(int ordinal) {
  uint64_t total = 0;
  for (const auto& [base, ownership] : accounts().ownerships) {
    if (ownership.graphMemory != nullptr && ownership.allocation->device == ordinal)
      total += ownership.allocation->size;
  }
  return total;
}

uint64_t& mostGraphBytes(int ordinal) { return accounts().mostGraphBytes[ordinal]; }

void reportLeaks(const Context& context, bool isReset) {
  if (!configuration().checkLeaks || context.stickyError() != cudaSuccess) return;
  for (const Allocation* allocation : machine().memory.liveAllocations()) {
    const Ownership* ownership = ownershipOf(*allocation);
    if (isReset && ownership != nullptr && belongsToDevice(*ownership)) continue;
    const bool leaks = ownership == nullptr
                           ? allocation->kind == MemoryKind::Heap && allocation->device == context.device.ordinal
                           : ownership->context == &context && allocation->kind != MemoryKind::Registered &&
                                 (ownership->graphMemory == nullptr || ownership->outstanding);
    if (leaks) reportLeak(*allocation);
  }
}

void releaseAllOf(const Context& context) {
  const emulator::Origin origin{caller()};
  const bool isPrimary = &context == &Context::primary(context.device.ordinal);
  for (const auto& [base, ownership] : accounts().ownerships) {
    if (ownership.context == &context) ownership.allocation->isFreed = false;  // A free node has not given it back.
  }
  for (Allocation* allocation : machine().memory.liveAllocations()) {
    if (const Ownership* ownership = ownershipOf(*allocation); ownership != nullptr && ownership->context == &context) {
      if (belongsToDevice(*ownership)) continue;
      machine().memory.free(drop(*ownership), origin);
    } else if (isPrimary && allocation->kind == MemoryKind::Heap && allocation->device == context.device.ordinal) {
      machine().memory.free(*allocation, origin);
    }
  }
  if (machine().scheduler.isIdle()) machine().memory.trim();
}

}  // namespace cudaemu::device
