#pragma once

#include "analysis/checks/host/watched_pages.h"
#include "analysis/checks/races/pointer_origins.h"

namespace cudaemu::analysis {

/// Tells, as an operation is submitted, which host memory it may use.
class Reaches {
 public:
  void add(const emulator::Allocation& allocation) { live_.insert(&allocation); }
  void remove(const emulator::Allocation& allocation) { live_.erase(&allocation); }
  bool hasHostMemory() const { return !live_.empty(); }

  /// What a launch's pointers lead to. Call it without the order's lock, as it takes that of the address space.
  struct Pointees {
    PointerOrigins::Allocations touched;
    PointerOrigins::Allocations written;
  };
  Pointees pointeesOf(const emulator::Launch& launch);

  /// Nothing if they are too many to watch. A place in the program that `isNew` is worth more.
  std::optional<std::vector<Reach>> of(const emulator::Operation& operation, const Pointees& pointees,
                                       bool isNew) const;

 private:
  struct Known {
    std::weak_ptr<emulator::Image> image;  ///< Once it is gone, another kernel may have the same address.
    std::optional<PointerOrigins> origins;
  };

  std::set<const emulator::Allocation*> live_;
  std::map<const emulator::Kernel*, Known> kernels_;  ///< The scheduler's lock guards it.
};

/// Those of an operation's uses that the stream check does not record: of pageable memory, and a stream's flags.
std::vector<Use> usesBeyondStreams(const emulator::Operation& operation);

}  // namespace cudaemu::analysis
