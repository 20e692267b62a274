#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <mutex>

#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {

/// Which blocks of a launch have started, and which still run. Ask it only while no other worker is in the launch.
class BlockCensus {
 public:
  BlockCensus(const emulator::Launch& launch, std::function<void(const emulator::BlockView&)> onEnd)
      : launch_(launch), onEnd_(std::move(onEnd)) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() {
    const std::scoped_lock lock(mutex_);
    return std::make_unique<Observer>(*this, residents_.emplace_back());
  }

  emulator::BlockView* find(emulator::Dim3 index) const {
    const auto found = std::ranges::find_if(residents_, [&](const Resident& resident) {
      return resident.block != nullptr && resident.block->index() == index;
    });
    return found == residents_.end() ? nullptr : found->block;
  }

  std::vector<emulator::BlockView*> liveBlocks() const {
    std::vector<emulator::BlockView*> blocks;
    for (const Resident& resident : residents_) {
      if (resident.block != nullptr && resident.block->liveWarps() != 0) blocks.push_back(resident.block);
    }
    std::ranges::sort(blocks, {}, [&](const emulator::BlockView* block) { return numberOf(block->index()); });
    return blocks;
  }

  bool hasStarted(emulator::Dim3 index) const {
    const auto holds = [number = numberOf(index)](Run run) { return run.begin <= number && number < run.end; };
    return find(index) != nullptr || std::ranges::any_of(residents_, [&](const Resident& resident) {
             return std::ranges::any_of(resident.runs, holds);
           });
  }

  uint64_t started() const {
    uint64_t count = 0;
    for (const Resident& resident : residents_) {
      for (const Run run : resident.runs) count += run.end - run.begin;
    }
    return count;
  }

 private:
  struct Run {
    uint64_t begin;
    uint64_t end;
  };
  /// A resident block, and those that had its place before.
  struct alignas(64) Resident {
    emulator::BlockView* block = nullptr;
    std::vector<Run> runs;
  };

  class Observer : public emulator::BlockObserver {
   public:
    Observer(BlockCensus& census, Resident& resident) : census_(census), resident_(resident) {}

    void onStart(const emulator::BlockView& block) override {
      resident_.block = const_cast<emulator::BlockView*>(&block);  // The user may change its memory.
      const uint64_t number = census_.numberOf(block.index());
      if (resident_.runs.empty() || resident_.runs.back().end != number) resident_.runs.push_back({number, number});
      ++resident_.runs.back().end;
    }
    void onEnd(const emulator::BlockView& block) override {
      resident_.block = nullptr;
      census_.onEnd_(block);
    }

   private:
    BlockCensus& census_;
    Resident& resident_;
  };

  uint64_t numberOf(emulator::Dim3 index) const { return launch_.config().grid.linear(index); }

  const emulator::Launch& launch_;
  std::function<void(const emulator::BlockView&)> onEnd_;
  std::mutex mutex_;
  std::deque<Resident> residents_;
};

}  // namespace cudaemu::analysis::debugger
