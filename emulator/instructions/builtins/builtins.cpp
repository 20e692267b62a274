#include "emulator/instructions/builtins/builtins.h"

#include <algorithm>

#include <fmt/core.h>

#include "emulator/execution/grid.h"
#include "emulator/execution/ranges.h"
#include "emulator/program/image.h"

namespace cudaemu::emulator {
namespace {

Origin originOf(const BuiltinCall& call) {
  const ptx::Function& code = call.op.site->routine->code;
  Origin origin{.function = code.name};
  uint32_t location = call.op.site->instruction->location;
  if (location == ptx::kNone) return origin;
  while (code.locations[location].inlinedAt != ptx::kNone) location = code.locations[location].inlinedAt;
  const auto& files = call.warp.launch().kernel().image().module().files;
  if (const auto file = files.find(code.locations[location].file); file != files.end()) origin.file = file->second;
  origin.line = code.locations[location].line;
  return origin;
}

void allocate(BuiltinCall& call) {
  Device& device = call.warp.launch().device();
  AddressSpace& memory = device.machine.memory;
  for (const unsigned lane : LanesOf{call.lanes}) {
    const auto size = call.argument<uint64_t>(0, lane);
    const uint64_t used = memory.bytesInUse(device.ordinal, MemoryKind::Heap);
    const bool fits = size <= device.heapLimit && used + size <= device.heapLimit;
    const Allocation* allocation =
        fits ? memory.allocate(
                   {.kind = MemoryKind::Heap, .size = size, .device = device.ordinal, .origin = originOf(call)})
             : nullptr;
    call.setResult(lane, allocation == nullptr ? 0 : allocation->base);
  }
}

void release(BuiltinCall& call) {
  call.warp.block.drainLog(false);  // Loads are told while their memory is still the same allocation.
  AddressSpace& memory = call.warp.launch().device().machine.memory;
  for (const unsigned lane : LanesOf{call.lanes}) {
    const auto address = call.argument<uint64_t>(0, lane);
    Allocation* allocation = memory.near(address);
    const bool isBlock = allocation != nullptr && allocation->kind == MemoryKind::Heap && allocation->base == address;
    if (address == 0 || (isBlock && memory.free(*allocation, originOf(call)))) continue;
    call.warp.report({.kind = FaultKind::InvalidFree,
                      .site = call.op.site,
                      .lanes = laneBit(lane),
                      .address = address,
                      .allocation = allocation});
  }
}

void failAssertion(BuiltinCall& call) {
  const unsigned lane = firstLane(call.lanes);
  if (const auto condition = call.loadString(lane, call.argument<uint64_t>(0, lane))) {
    call.warp.report({.kind = FaultKind::Assert, .site = call.op.site, .lanes = call.lanes, .detail = *condition});
  }
}

}  // namespace

void BuiltinCall::readArgument(size_t n, unsigned lane, void* value, size_t size) const {
  const std::vector<Extent>& arguments = op.as<Call>().arguments;
  if (n >= arguments.size()) return;
  size = std::min<size_t>(size, arguments[n].size);
  for (uint32_t at = 0; at < size; at += 4) {
    std::memcpy(static_cast<std::byte*>(value) + at,
                warp.stack.word(warp.frame().base + arguments[n].begin + at) + lane, std::min<size_t>(4, size - at));
  }
}

void BuiltinCall::setResult(unsigned lane, uint64_t value) const {
  for (const Extent result : op.as<Call>().results) {
    for (uint32_t at = 0; at < std::min(result.size, 8U); at += 4)
      warp.stack.word(warp.frame().base + result.begin + at)[lane] = static_cast<uint32_t>(value >> 8 * at);
  }
}

bool BuiltinCall::load(unsigned lane, uint64_t address, void* data, uint32_t size) const {
  return accessLane(warp, {op.site, AccessKind::Load, ptx::Space::Generic, size, 1}, lane, address, data);
}

std::optional<std::string> BuiltinCall::loadString(unsigned lane, uint64_t address, size_t limit) const {
  std::string text;
  for (char next = 0; text.size() < limit; text += next) {
    if (!load(lane, address + text.size(), &next, 1)) return std::nullopt;
    if (next == 0) break;
  }
  return text;
}

Builtin findBuiltin(const Machine& machine, std::string_view name) {
  if (name == "vprintf") return printFormatted;
  if (name == "malloc") return allocate;
  if (name == "free") return release;
  if (name == "__assertfail") return failAssertion;
  const auto found = machine.builtins.find(name);
  return found == machine.builtins.end() ? nullptr : found->second;
}

}  // namespace cudaemu::emulator
