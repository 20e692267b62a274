#pragma once

#include <fmt/core.h>

#include "analysis/checks/init/init_checker.h"
#include "analysis/checks/memory/memory_checker.h"
#include "analysis/checks/races/race_detector.h"
#include "analysis/checks/streams/stream_race_detector.h"
#include "analysis/checks/sync/sync_checker.h"
#include "emulator/scheduling/transfers.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {

/// A device with every check on. A kernel's first argument is unwritten, and its second is zeroed.
struct Checked {
  /// The kinds found so far, parted by spaces.
  std::string found() const {
    std::string kinds;
    for (const analysis::Finding& finding : collector.report().findings)
      kinds += (kinds.empty() ? "" : " ") + finding.kind;
    return kinds + (collector.report().incomplete.empty() ? "" : " incomplete");
  }

  emulator::Strided side(uint64_t address) {
    emulator::Allocation* allocation = device.memory.holding(address);
    return {allocation->bytesAt(address), allocation};
  }

  emulator::OperationPtr submit(emulator::OperationPtr operation, const emulator::OperationPtr& after) {
    device.scheduler.submit(operation, {&after, 1});
    device.scheduler.waitQuietly(*operation);
    return operation;
  }

  emulator::OperationPtr fill(uint64_t address, uint64_t bytes, const emulator::OperationPtr& after = nullptr) {
    return submit(
        std::make_shared<emulator::Fill>(emulator::HostStack{}, device.device, side(address), emulator::Box{bytes}, 0),
        after);
  }

  emulator::OperationPtr allocateInOrder(uint64_t address) {
    return submit(std::make_shared<emulator::LifetimeEdge>(emulator::Operation::Kind::Allocate, emulator::HostStack{},
                                                           *device.memory.holding(address)),
                  nullptr);
  }

  std::string run(std::string_view body, emulator::Dim3 grid = {}, std::string_view functions = {}) {
    device.scheduler.wait(*fill(zeroed, kBytes));
    device.run(kernelWith(body, fmt::format(".shared .align 16 .b8 data[512]; .shared .b64 ready; {}", functions)),
               {.grid = grid, .block = block, .arguments = {unwritten, zeroed}, .cluster = cluster});
    return found();
  }

  static constexpr uint64_t kBytes = 1 << 18;
  emulator::Dim3 block{64};
  emulator::Dim3 cluster{};
  analysis::Collector collector;
  analysis::MemoryChecker memory{collector, {}};
  analysis::SyncChecker sync{collector, false};
  analysis::OperationOrder order;
  analysis::StreamRaceDetector streams{collector, order, {}};
  analysis::RaceDetector races{collector, {.streams = &streams}};
  analysis::InitChecker init{collector, {}};
  TestDevice device{{.tools = {&memory, &sync, &order, &streams, &races, &init}, .workers = 2}};
  uint64_t unwritten = device.allocate(kBytes);
  uint64_t zeroed = device.allocate(kBytes);
};

inline std::string findingsOf(std::string_view body, emulator::Dim3 grid = {}, std::string_view functions = {}) {
  return Checked().run(body, grid, functions);
}

}  // namespace cudaemu::tests
