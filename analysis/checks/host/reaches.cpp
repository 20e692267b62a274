#include "analysis/checks/host/reaches.h"

#include "emulator/tool/launch.h"

namespace cudaemu::analysis {
namespace {

using emulator::Allocation;
using emulator::Operation;

constexpr size_t kMostGuesses = 256;
constexpr size_t kMostNewGuesses = 8192;

/// Visits the sides of a transfer that are in host memory, and that the host can race with.
template <class Visit>
void forEachHostSide(const Operation& operation, Visit visit) {
  const auto* transfer = dynamic_cast<const emulator::Transfer*>(&operation);
  if (transfer == nullptr || transfer->box.volume() == 0) return;
  const auto* copy = dynamic_cast<const emulator::Copy*>(transfer);
  const auto take = [&](const emulator::Strided& side, bool writes) {
    const bool isHosts = side.allocation != nullptr
                             ? isHostVisible(side.allocation->kind) && side.allocation->accessible != 0
                             : copy->pageable == emulator::Copy::Pageable::InStreamOrder;
    if (isHosts) visit(side, transfer->box, writes);
  };
  take(transfer->to, true);
  if (copy != nullptr) take(copy->from, false);
}

}  // namespace

Reaches::Pointees Reaches::pointeesOf(const emulator::Launch& launch) {
  Known& known = kernels_[&launch.kernel()];
  if (known.image.expired()) known = {launch.kernel().image().weak_from_this(), PointerOrigins(launch.kernel())};
  return {known.origins->reachableBy(launch), known.origins->writableBy(launch)};
}

std::optional<std::vector<Reach>> Reaches::of(const Operation& operation, const Pointees& pointees, bool isNew) const {
  std::vector<Reach> reaches;
  forEachHostSide(operation, [&](const emulator::Strided& side, const emulator::Box& box, bool writes) {
    HostRange range = HostRange::of(side.bytes, side.span(box));
    if (side.allocation != nullptr) {
      range.begin = side.allocation->base + static_cast<uint64_t>(side.bytes - side.allocation->bytes);
      range.end = range.begin + side.span(box);
    }
    reaches.push_back({side.allocation != nullptr ? wholeOf(*side.allocation) : range, range, writes,
                       isBorrowedMemory(side.allocation)});
  });
  if (const auto* write = dynamic_cast<const emulator::ValueWrite*>(&operation);
      write != nullptr && live_.contains(&write->allocation)) {
    reaches.push_back({wholeOf(write->allocation),
                       {write->address, write->address + write->size},
                       true,
                       isBorrowedMemory(&write->allocation)});
  }
  if (operation.kind != Operation::Kind::Launch && dynamic_cast<const emulator::Computation*>(&operation) == nullptr &&
      dynamic_cast<const emulator::DeviceWork*>(&operation) == nullptr)
    return reaches;
  const auto guess = [&](const Allocation* memory) {
    const bool writes = !pointees.written || std::ranges::count(*pointees.written, memory) != 0;
    if (live_.contains(memory))
      reaches.push_back({wholeOf(*memory), wholeOf(*memory), writes, isBorrowedMemory(memory), true});
  };
  if (!pointees.touched && live_.size() > (isNew ? kMostNewGuesses : kMostGuesses)) return std::nullopt;
  pointees.touched ? void(std::ranges::for_each(*pointees.touched, guess)) : void(std::ranges::for_each(live_, guess));
  return reaches;
}

std::vector<Use> usesBeyondStreams(const Operation& operation) {
  std::vector<Use> uses;
  const auto add = [&](Footprint& footprint, const Allocation* memory) {
    for (Patch& patch : footprint.take().patches) uses.push_back({stepOf(operation), memory, std::move(patch)});
  };
  forEachHostSide(operation, [&](const emulator::Strided& side, const emulator::Box& box, bool writes) {
    if (side.allocation != nullptr) return;
    Allocation pageable;
    pageable.base = reinterpret_cast<uint64_t>(side.bytes);
    pageable.size = side.span(box);
    Footprint footprint(pageable);
    for (uint64_t row = 0; row < box.rows(); ++row)
      footprint.markRange(writes ? Touch::Write : Touch::Read, reinterpret_cast<uint64_t>(side.row(box, row)),
                          box.width);
    add(footprint, nullptr);
  });
  if (const auto* write = dynamic_cast<const emulator::ValueWrite*>(&operation);
      write != nullptr && isHostVisible(write->allocation.kind) && write->allocation.accessible != 0) {
    Footprint footprint(write->allocation);
    footprint.markRange(Touch::SystemWrite, write->address, write->size);
    add(footprint, &write->allocation);
  }
  return uses;
}

}  // namespace cudaemu::analysis
