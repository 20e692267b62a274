#pragma once

#include <map>

#include "emulator/tool/code.h"

namespace cudaemu::analysis {

/// What a tool works out once for each decoded kernel. Thread-safe.
template <class Facts>
class PerProgram {
 public:
  template <class Make>
  std::shared_ptr<const Facts> of(const emulator::Program& program, Make make) {
    const std::scoped_lock lock(mutex_);
    const Key key = program.weak_from_this();
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    std::erase_if(known_, [](const auto& entry) { return entry.first.expired(); });
    return known_[key] = make();
  }

 private:
  using Key = std::weak_ptr<const emulator::Program>;

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const Facts>, std::owner_less<>> known_;
};

}  // namespace cudaemu::analysis
