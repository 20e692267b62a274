#pragma once

#include "emulator/scheduling/transfers.h"

namespace cudaemu::emulator {

/// A function of the program's in a stream. It may signal other streams before it ends.
class HostCall : public Callback {
 public:
  HostCall(const HostStack& site, std::function<void()> body) : Callback(Kind::HostFunction, site, std::move(body)) {}

  bool hasBegun() const { return hasBegun_; }

 private:
  void begin() override { hasBegun_ = true; }

  std::atomic<bool> hasBegun_ = false;
};

}  // namespace cudaemu::emulator
