#include "ocelot_like/device/context.h"

#include <algorithm>

#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/device/thread_state.h"

namespace cudaemu::device {
namespace {

using emulator::OperationPtr;

constexpr size_t kDefaultStack = 1024;
constexpr size_t kLargestStack = 512 << 10;
constexpr size_t kDefaultHeap = 8 << 20;

bool isAfter(const OperationPtr& operation, uint64_t serial) { return operation && operation->serial > serial; }

}  // namespace

void requireDevice(int ordinal) {
  require(deviceCount() != 0, cudaErrorNoDevice);
  require(ordinal >= 0 && ordinal < deviceCount(), cudaErrorInvalidDevice);
}

OperationPtr submitMarker(std::span<const OperationPtr> predecessors, uint64_t stream) {
  auto marker = std::make_shared<emulator::Operation>();
  marker->stream = stream;
  machine().scheduler.submit(marker, predecessors);
  return marker;
}

Context::Context(int ordinal)
    : device(machine(), ordinal, gpu().shape()), legacy_(std::make_shared<Stream>(*this, Stream::Kind::Legacy)) {}

const std::vector<Context*>& Context::all() { return state().contexts; }

Context& Context::create(int ordinal) {
  requireDevice(ordinal);
  const auto context = std::make_shared<Context>(ordinal);
  context->publish();
  return *state().contexts.emplace_back(context.get());
}

Context& Context::primary(int ordinal) {
  Context*& context = state().primaryContexts[ordinal];
  if (context == nullptr) context = &create(ordinal);
  return *context;
}

Context& Context::currentEvenIfFaulty() {
  ThreadState& thread = thisThread();
  if (thread.contexts.empty()) {
    require(!thread.call.isDriver(), cudaErrorDeviceUninitialized);
    primary(thread.firstChoiceOfDevice).makeCurrent();
  }
  Context& context = *thread.contexts.back();
  require(!context.isDestroyed, cudaErrorContextIsDestroyed);
  context.settings.isActive = true;
  context.settings.isUsedByRuntime = context.settings.isUsedByRuntime || !thread.call.isDriver();
  return context;
}

Context& Context::current() {
  Context& context = currentEvenIfFaulty();
  require(context.stickyError() == cudaSuccess, context.stickyError());
  return context;
}

void Context::requireUsable() {
  if (!thisThread().call.isDriver() || !thisThread().contexts.empty()) current();
}

void Context::makeCurrent() {
  std::vector<Context*>& stack = thisThread().contexts;
  if (!stack.empty()) stack.pop_back();
  stack.push_back(this);
}

void Context::noteWork(Stream& stream, const OperationPtr& before) {
  if (before) streams_.erase({before->serial, &stream});
  if (stream.last()) streams_.emplace_hint(streams_.end(), stream.last()->serial, &stream);
}

std::ranges::subrange<Context::Streams::const_iterator> Context::streamsWithWorkAfter(uint64_t serial) const {
  return {streams_.lower_bound({serial + 1, nullptr}), streams_.end()};
}

bool Context::hasWorkBeside(const Stream& stream, uint64_t serial) const {
  return std::ranges::any_of(streamsWithWorkAfter(serial), [&](const auto& each) { return each.second != &stream; });
}

std::vector<Stream*> Context::capturedStreams() const {
  std::vector<Stream*> found;
  for (const Capture* capture : state().openCaptures) {
    for (const auto& stream : capture->streams) {
      if (&stream->context == this) found.push_back(stream.get());
    }
  }
  return found;
}

void Context::remove(Stream& stream) {
  if (!stream.last()) return;
  streams_.erase({stream.last()->serial, &stream});
  adopt(stream.last());
  if (stream.isBlocking()) orphaned_ = submitMarker(std::array{orphaned_, stream.last()});
}

void Context::adopt(const OperationPtr& operation) { joined_ = submitMarker(std::array{joined_, operation}); }

void Context::addBlockingWork(std::vector<OperationPtr>& operations) const {
  const uint64_t followed = legacy_->last() ? legacy_->last()->serial : 0;
  if (isAfter(orphaned_, followed)) operations.push_back(orphaned_);
  for (const auto& [serial, stream] : streamsWithWorkAfter(followed)) {
    if (stream->isBlocking()) operations.push_back(stream->last());
  }
}

OperationPtr Context::join() {
  std::vector<OperationPtr> ends;
  for (const auto& [serial, stream] : streamsWithWorkAfter(joinedSerial_)) ends.push_back(stream->last());
  if (ends.empty()) return joined_;
  if (joined_) ends.push_back(joined_);
  joined_ = submitMarker(ends);
  joinedSerial_ = joined_->serial;
  return joined_;
}

void Context::synchronize() {
  for (Stream* stream : capturedStreams()) stream->requireNoCapture();
  waitFor(join());
  settle();
}

void Context::settle() {
  device.flushPrinted();
  require(stickyError() == cudaSuccess, stickyError());
}

cudaError_t Context::stickyError() const {
  using enum emulator::FaultKind;
  switch (device.fault()) {
    case InvalidAddress:
    case StackOverflow: return cudaErrorIllegalAddress;
    case Misaligned: return cudaErrorMisalignedAddress;
    case InvalidCall: return cudaErrorInvalidPc;
    case IllegalInstruction: return cudaErrorIllegalInstruction;
    case Assert: return cudaErrorAssert;
    case Deadlock:
    case Timeout: return cudaErrorLaunchTimeout;
    case Unsupported: return cudaErrorNotSupported;
    case None: return cudaSuccess;
    default: return cudaErrorLaunchFailure;
  }
}

size_t Context::limit(cudaLimit which) const {
  if (which == cudaLimitStackSize) return device.stackLimit;
  if (which == cudaLimitMallocHeapSize) return device.heapLimit;
  require(which != cudaLimitDevRuntimeSyncDepth, cudaErrorUnsupportedLimit);
  require(settings.limits.contains(which));
  return settings.limits.at(which);
}

void Context::setLimit(cudaLimit which, size_t value) {
  limit(which);
  Capture::requireNoneForbids();
  require(!settings.frozenLimits.contains(which));
  if (which == cudaLimitStackSize) {
    require(value <= kLargestStack);
    waitQuietlyFor(join());
    device.stackLimit = emulator::roundUp(value, 16);
  } else if (which == cudaLimitMallocHeapSize) {
    require(value <= gpu().memoryBytes(), cudaErrorMemoryAllocation);
    device.heapLimit = value;
  } else {
    require(which != cudaLimitMaxL2FetchGranularity || value <= 128);
    require(which != cudaLimitPersistingL2CacheSize || value <= gpu().limit(cudaDevAttrMaxPersistingL2CacheSize));
    settings.limits[which] = value;
  }
}

void Context::setFlags(unsigned wanted) {
  const unsigned schedule = wanted & cudaDeviceScheduleMask;
  require((wanted & ~unsigned{cudaDeviceMask}) == 0 && (schedule & (schedule - 1)) == 0);
  flags = wanted;
}

void Context::reset() {
  waitFor(join());
  device.flushPrinted();
  Object::retireAllOf(*this);
  reportLeaks(*this, true);
  releaseAllOf(*this);
  kernels.clear();
  images.clear();
  settings = {};
  device.stackLimit = kDefaultStack;
  device.heapLimit = kDefaultHeap;
  device.clearFault();
}

}  // namespace cudaemu::device
