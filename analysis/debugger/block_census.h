#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <mutex>

#include "emulator/execution/block.h"
#include "emulator/execution/launch.h"

namespace cudaemu::analysis::debugger {

/// Which blocks of a launch have started, and which still run. Ask it only while no other worker is in the launch.
class BlockCensus {
 public:
  BlockCensus(const emulator::Launch& launch, std::function<void(const emulator::Block&)> onEnd)
      : launch_(launch), onEnd_(std::move(onEnd)) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() {
    const std::scoped_lock lock(mutex_);
    return std::make_unique<Observer>(*this, seats_.emplace_back());
  }

  emulator::Block* find(emulator::Dim3 index) const {
    const auto found = std::ranges::find_if(
        seats_, [&](const Seat& seat) { return seat.block != nullptr && seat.block->index() == index; });
    return found == seats_.end() ? nullptr : found->block;
  }

  std::vector<emulator::Block*> liveBlocks() const {
    std::vector<emulator::Block*> blocks;
    for (const Seat& seat : seats_) {
      if (seat.block != nullptr && seat.block->liveWarps() != 0) blocks.push_back(seat.block);
    }
    std::ranges::sort(blocks, {}, [&](const emulator::Block* block) { return numberOf(block->index()); });
    return blocks;
  }

  bool hasStarted(emulator::Dim3 index) const {
    const auto holds = [number = numberOf(index)](Run run) { return run.begin <= number && number < run.end; };
    return find(index) != nullptr ||
           std::ranges::any_of(seats_, [&](const Seat& seat) { return std::ranges::any_of(seat.runs, holds); });
  }

  uint64_t started() const {
    uint64_t count = 0;
    for (const Seat& seat : seats_) {
      for (const Run run : seat.runs) count += run.end - run.begin;
    }
    return count;
  }

 private:
  struct Run {
    uint64_t begin;
    uint64_t end;
  };
  /// A resident block, and those that had its place before.
  struct alignas(64) Seat {
    emulator::Block* block = nullptr;
    std::vector<Run> runs;
  };

  class Observer : public emulator::BlockObserver {
   public:
    Observer(BlockCensus& census, Seat& seat) : census_(census), seat_(seat) {}

    void onStart(const emulator::Block& block) override {
      seat_.block = const_cast<emulator::Block*>(&block);  // The user may change its memory.
      const uint64_t number = census_.numberOf(block.index());
      if (seat_.runs.empty() || seat_.runs.back().end != number) seat_.runs.push_back({number, number});
      ++seat_.runs.back().end;
    }
    void onEnd(const emulator::Block& block) override {
      seat_.block = nullptr;
      census_.onEnd_(block);
    }

   private:
    BlockCensus& census_;
    Seat& seat_;
  };

  uint64_t numberOf(emulator::Dim3 index) const { return launch_.config().grid.linear(index); }

  const emulator::Launch& launch_;
  std::function<void(const emulator::Block&)> onEnd_;
  std::mutex mutex_;
  std::deque<Seat> seats_;
};

}  // namespace cudaemu::analysis::debugger
