#include "ocelot_like/device/copies.h"

#include <fmt/core.h>

#include <cstring>

#include "analysis/source/memory.h"
#include "emulator/memory/address_space.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/modules.h"
#include "ocelot_like/device/pageable_memory.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/device/virtual_memory.h"
#include "ocelot_like/process/host_memory.h"

namespace cudaemu::device {
namespace {

std::string hintOnSizes(uint64_t room, uint64_t needed) {
  if (!analysis::suggestsElements(room, needed))
    return "allocate more or copy less, and check any offset of the pointer";
  return fmt::format(
      "the call needs exactly {} times the room; both sizes must be in bytes, not in elements, and for the same type",
      needed / room);
}

using emulator::Allocation;
using emulator::Box;
using emulator::MemoryKind;
using emulator::Strided;

constexpr std::array kKindNames{"cudaMemcpyHostToHost", "cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost",
                                "cudaMemcpyDeviceToDevice"};

[[noreturn]] void refuse(const HostBug& bug, cudaError_t error = cudaErrorInvalidValue) {
  reportMisuse(bug);
  fail(error);
}

bool isHostOnly(const Strided& side) {
  return side.allocation == nullptr || side.allocation->kind == MemoryKind::Pinned ||
         side.allocation->kind == MemoryKind::Registered;
}

/// From the first byte to just past the last, or more than any memory holds if that overflows.
uint64_t spanOf(const CopySide& given, const Box& box) {
  __extension__ using Wide = unsigned __int128;
  constexpr uint64_t kTooLarge = uint64_t{1} << 62;
  const auto bounded = [&](Wide bytes) { return static_cast<uint64_t>(std::min<Wide>(bytes, kTooLarge)); };
  return bounded(Wide{box.depth - 1} * given.slicePitch) + bounded(Wide{box.height - 1} * given.rowPitch) +
         bounded(box.width);
}

bool isEmpty(const Box& box) { return box.width == 0 || box.height == 0 || box.depth == 0; }

/// Each side's rows ascend, so one walk along both finds any two that meet.
bool overlap(const CopyWork& work) {
  const Box& box = work.box;
  if (work.to.allocation != work.from.allocation || work.to.bytes == work.from.bytes) return false;
  for (uint64_t to = 0, from = 0; to < box.rows() && from < box.rows();) {
    if (work.to.row(box, to) + box.width <= work.from.row(box, from)) {
      ++to;
    } else if (work.from.row(box, from) + box.width <= work.to.row(box, to)) {
      ++from;
    } else {
      return true;
    }
  }
  return false;
}

/// A GPU refuses pageable memory where the kind says device, and otherwise goes by the pointers.
void checkDirection(const void* to, const void* from, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return;
  if (static_cast<unsigned>(kind) >= kKindNames.size())
    refuse({fmt::format("is given {}, which is no cudaMemcpyKind", static_cast<int>(kind))},
           cudaErrorInvalidMemcpyDirection);
  const Allocation* target = machine().memory.near(reinterpret_cast<uint64_t>(to));
  const Allocation* source = machine().memory.near(reinterpret_cast<uint64_t>(from));
  const auto isDevice = [](const Allocation* side) { return side != nullptr && !isHostVisible(side->kind); };
  const bool saysToDevice = (kind & 1) != 0;
  const bool saysFromDevice = (kind & 2) != 0;
  const bool refused = (saysToDevice && target == nullptr) || (saysFromDevice && source == nullptr);
  if (!refused && (saysToDevice || !isDevice(target)) && (saysFromDevice || !isDevice(source))) return;
  const auto name = [&](const Allocation* side) { return isDevice(side) ? "device" : "host"; };
  const char* fitting = kKindNames[(isDevice(target) ? 1 : 0) + (isDevice(source) ? 2 : 0)];
  reportMisuse(
      {.what = fmt::format("is told {}, but copies from {} memory to {} memory", kKindNames[kind], name(source),
                           name(target)),
       .note = refused ? "Nothing is copied." : "A GPU happens to make this copy, but CUDA leaves it undefined.",
       .hint = fmt::format("check that the pointers are valid and the destination first; if so, pass {}", fitting),
       .isWarning = !refused});
  require(!refused);
}

CopySide sideOf(cudaArray_t array, const cudaPitchedPtr& pointer, cudaPos position, const Box& box) {
  const std::shared_ptr<ArrayStorage> storage = array == nullptr ? nullptr : find<ArrayStorage>(array);
  const cudaPitchedPtr& memory = storage ? storage->memory : pointer;
  if (storage) {
    position.x *= storage->elementBytes;
    require(position.x + box.width <= memory.xsize && position.y + box.height <= memory.ysize);
  }
  require((box.rows() <= 1 || box.width <= memory.pitch) && (box.depth <= 1 || box.height <= memory.ysize),
          cudaErrorInvalidPitchValue, "the extent is wider than a pitch, or higher than a slice");
  require(isEmpty(box) || ((position.x + box.width <= memory.pitch || memory.pitch == 0) &&
                           (position.y + box.height <= memory.ysize || memory.ysize == 0)),
          cudaErrorInvalidValue, "the position and the extent reach outside a row or a slice");
  const uint64_t slicePitch = memory.pitch * memory.ysize;
  return {static_cast<const char*>(memory.ptr) + position.z * slicePitch + position.y * memory.pitch + position.x,
          memory.pitch, slicePitch};
}

CopySide sideOfSymbol(const void* symbol, size_t count, size_t offset) {
  const Allocation& variable = findSymbol(symbol);
  if (offset > variable.size || count > variable.size - offset) {
    refuse({.what = "reaches outside its variable",
            .note = fmt::format("The {}-byte range {}.", count,
                                describePosition(variable, variable.base + offset, count))});
  }
  return {reinterpret_cast<const void*>(variable.base + offset)};
}

/// Lets the program reuse a pageable source as soon as an asynchronous copy returns.
void stage(CopyWork& work) {
  const Box& box = work.box;
  auto* bytes = new std::byte[box.volume()];
  work.staging.reset(bytes, std::default_delete<std::byte[]>());
  for (uint64_t row = 0; row < box.rows(); ++row)
    std::memcpy(bytes + row * box.width, work.from.row(box, row), box.width);
  work.from = {bytes, nullptr, box.width, box.width * box.height};
}

}  // namespace

Strided locate(const CopySide& given, const Box& box, const char* role, bool writes, bool mayBePageable) {
  const auto address = reinterpret_cast<uint64_t>(given.pointer);
  const uint64_t span = spanOf(given, box);
  const char* verb = writes ? "write" : "read";
  if (address == 0) refuse({fmt::format("is given a null pointer as its {}", role)});
  Allocation* allocation = machine().memory.near(address);
  if (allocation != nullptr && isReleased(*allocation))
    refuse({.what = fmt::format("would {} freed memory through its {}", verb, role), .allocation = allocation});
  if (allocation != nullptr && (allocation->contains(address, span) || allocationAt(given.pointer, span) != nullptr)) {
    if (writes && isPartlyReadOnly(address, span)) {
      refuse({.what = fmt::format("would write a read-only mapping through its {}", role),
              .hint = "allow writes with cuMemSetAccess",
              .allocation = allocation});
    }
    return {allocation->bytesAt(address), allocation, given.rowPitch, given.slicePitch};
  }
  if (allocation != nullptr) {
    refuse({.what = fmt::format("would {} outside its {}", verb, role),
            .note = fmt::format("The {}-byte range {}. The call does nothing.", span,
                                describePosition(*allocation, address, span)),
            .hint = hintOnSizes(allocation->base + allocation->size - address, span),
            .allocation = allocation});
  }
  if (!mayBePageable) {
    refuse({.what = fmt::format("is given ordinary host memory as its {}", role),
            .note = fmt::format("The address {:#x} is in no allocation of CUDA's.", address),
            .hint = "pass the pointer that cudaMalloc or cudaMallocHost stored, not the place where it stored it"});
  }
  const bool isAccessible = process::isHostAccessible(given.pointer, span, writes);
  if (configuration().checkApi) {
    if (const auto room =
            process::bytesBeforeHeapBlockEnds(given.pointer, isAccessible ? span : std::min<uint64_t>(span, 1 << 30))) {
      refuse({.what = fmt::format("would {} past the end of a host buffer", verb),
              .note = fmt::format("Its {} has room for {} bytes, and the call needs {}. The call does nothing.", role,
                                  *room, span),
              .hint = hintOnSizes(*room, span)});
    }
    requireWithinVariable(given.pointer, span, role, writes);
  }
  if (!isAccessible) {
    refuse({.what = fmt::format("cannot {} its {}", verb, role),
            .note = fmt::format("The process may not {} all of the {} bytes at {:#x}.", verb, span, address)});
  }
  return {static_cast<std::byte*>(const_cast<void*>(given.pointer)), nullptr, given.rowPitch, given.slicePitch};
}

CopyWork prepareCopy(const CopySide& to, const CopySide& from, const Box& box, cudaMemcpyKind kind) {
  Context::requireUsable();
  if (isEmpty(box)) return {{}, {}, {0}};
  const auto isTooNarrow = [&](const CopySide& side) {
    return side.rowPitch < box.width && (box.height > 1 || side.rowPitch != 0);
  };
  if (isTooNarrow(to) || isTooNarrow(from)) {
    refuse({.what = fmt::format("copies rows of {} bytes with a pitch of only {}", box.width,
                                (isTooNarrow(to) ? to : from).rowPitch),
            .hint = "a pitch is the distance between rows, in bytes"},
           box.height > 1 ? cudaErrorInvalidPitchValue : cudaErrorInvalidValue);
  }
  if (to.pointer != nullptr && from.pointer != nullptr) checkDirection(to.pointer, from.pointer, kind);
  CopyWork work{locate(to, box, "destination", true, true), locate(from, box, "source", false, true), box};
  leasePageableSides(work);
  if (overlap(work)) {
    reportMisuse({.what = "copies between ranges that overlap",
                  .note = "A GPU copies the bytes in no set order.",
                  .hint = "copy through a second buffer",
                  .allocation = work.to.allocation});
  }
  const auto pitched = [&](const CopySide& side) {
    const uint64_t pitch = std::max(side.rowPitch, box.width);
    return cudaPitchedPtr{const_cast<void*>(side.pointer), pitch, box.width,
                          std::max(side.slicePitch / pitch, box.height)};
  };
  work.asked = {nullptr, {}, pitched(from), nullptr, {}, pitched(to), {box.width, box.height, box.depth}, kind};
  return work;
}

CopyWork prepareCopy(const cudaMemcpy3DParms& parameters) {
  require((parameters.srcArray == nullptr) != (parameters.srcPtr.ptr == nullptr));
  require((parameters.dstArray == nullptr) != (parameters.dstPtr.ptr == nullptr));
  if (parameters.srcArray != nullptr && parameters.dstArray != nullptr && !thisThread().call.isDriver()) {
    require(
        find<ArrayStorage>(parameters.srcArray)->elementBytes == find<ArrayStorage>(parameters.dstArray)->elementBytes,
        cudaErrorInvalidValue, "the elements of the two arrays differ in size");
  }
  Box box{parameters.extent.width, parameters.extent.height, parameters.extent.depth};
  if (cudaArray_t array = parameters.srcArray != nullptr ? parameters.srcArray : parameters.dstArray)
    box.width *= find<ArrayStorage>(array)->elementBytes;
  CopyWork work =
      prepareCopy(sideOf(parameters.dstArray, parameters.dstPtr, parameters.dstPos, box),
                  sideOf(parameters.srcArray, parameters.srcPtr, parameters.srcPos, box), box, parameters.kind);
  work.asked = parameters;
  return work;
}

cudaMemcpyKind towardDevice(cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToHost || kind == cudaMemcpyDeviceToHost)
    refuse({fmt::format("is told {}, but copies to the device", kKindNames[kind])}, cudaErrorInvalidMemcpyDirection);
  return kind;
}

cudaMemcpyKind outOfDevice(cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToHost || kind == cudaMemcpyHostToDevice)
    refuse({fmt::format("is told {}, but copies from the device", kKindNames[kind])}, cudaErrorInvalidMemcpyDirection);
  return kind;
}

CopyWork prepareCopyToSymbol(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind) {
  if (count == 0) return prepareCopy({}, {}, {0}, kind);
  const CopySide to = sideOfSymbol(symbol, count, offset);
  return prepareCopy(to, {from}, {count}, towardDevice(kind));
}

CopyWork prepareCopyFromSymbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  if (count == 0) return prepareCopy({}, {}, {0}, kind);
  const CopySide from = sideOfSymbol(symbol, count, offset);
  return prepareCopy({to}, from, {count}, outOfDevice(kind));
}

FillWork prepareFill(const CopySide& to, const Box& box, uint32_t value, unsigned elementSize) {
  Context::requireUsable();
  require(elementSize == 1 || elementSize == 2 || elementSize == 4);
  const cudaMemsetParams asked{const_cast<void*>(to.pointer), to.rowPitch, value, elementSize,
                               box.width / elementSize,       box.height};
  if (isEmpty(box)) return {{}, {0}, asked};
  if (box.height > 1 && box.width > to.rowPitch)
    refuse({fmt::format("sets rows of {} bytes with a pitch of only {}", box.width, to.rowPitch)});
  if ((reinterpret_cast<uint64_t>(to.pointer) | (box.height > 1 ? to.rowPitch : 0)) % elementSize != 0)
    refuse({fmt::format("is given a destination that is not aligned to its {}-byte elements", elementSize)});
  return {locate(to, box, "destination", true, false), box, asked};
}

// The rules are those of "API synchronization behavior" in the runtime's reference.
void perform(CopyWork work, Asynchrony asynchrony) {
  const std::shared_ptr<Stream> stream = Stream::of(asynchrony.value_or(nullptr));
  if (work.box.volume() == 0) return;
  if (!asynchrony) stream->requireNoCapture();
  if (stream->capture) return void(stream->enqueue(std::move(work)));
  work.pageable = emulator::Copy::Pageable::DuringCall;
  work.leases = {};
  const auto isDeviceOnly = [](const Strided& side) {
    return side.allocation != nullptr && !isHostVisible(side.allocation->kind);
  };
  const bool waits = asynchrony ? work.to.allocation == nullptr || (isHostOnly(work.to) && isHostOnly(work.from))
                                : !isDeviceOnly(work.to) || !isDeviceOnly(work.from);
  const bool borrowsSource = !waits && work.from.allocation == nullptr;
  const bool stages = borrowsSource && !stream->isIdle();
  if (stages) stage(work);
  const bool isUpload = !asynchrony && work.from.allocation == nullptr && isDeviceOnly(work.to);
  if (isUpload) {
    work.pageable = emulator::Copy::Pageable::Upload;
    stream->synchronize();
  }
  const emulator::OperationPtr copy = stream->enqueue(std::move(work));
  if (waits) {
    isUpload ? waitQuietlyFor(copy) : waitFor(copy);
    stream->context.settle();
  } else if (borrowsSource && !stages) {
    waitQuietlyFor(copy);
  }
}

void performInStreamOrder(CopyWork work, cudaStream_t handle) {
  const std::shared_ptr<Stream> stream = Stream::of(handle);
  if (work.box.volume() == 0) return;
  const bool isPageable = work.to.allocation == nullptr || work.from.allocation == nullptr;
  const bool startsAtOnce = stream->isIdle();
  const emulator::OperationPtr copy = stream->enqueue(std::move(work));
  if (isPageable && startsAtOnce)
    waitQuietlyFor(copy);  // A program that unmaps the memory too soon should not crash us.
}

void performAcross(CopyWork work, cudaStream_t stream) {
  Stream::of(stream)->requireNoCapture();
  perform(std::move(work), stream);
}

void performAcross(CopyWork work, Context& to, Context& from) {
  if (&to == &from && &to == &Context::current()) return perform(std::move(work), kSynchronous);
  for (Context* context : {&to, &from, &Context::current()}) waitFor(context->join());
  perform(std::move(work), kSynchronous);
  waitFor(Context::current().join());
}

void perform(const FillWork& work, Asynchrony asynchrony) {
  const std::shared_ptr<Stream> stream = Stream::of(asynchrony.value_or(nullptr));
  if (work.box.volume() == 0) return;
  if (!asynchrony) stream->requireNoCapture();
  const emulator::OperationPtr fill = stream->enqueue(work);
  if (!asynchrony && isHostVisible(work.to.allocation->kind)) waitFor(fill);
}

}  // namespace cudaemu::device
