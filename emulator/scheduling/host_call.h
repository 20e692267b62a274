#pragma once

#include "emulator/scheduling/transfers.h"

namespace cudaemu::emulator {

/// A function of the program's in a stream. It may signal other streams before it ends.
class HostCall : public Callback {
 public:
  HostCall(const HostStack& site, std::function<void()> body) : Callback(Kind::HostFunction, site, std::move(body)) {}

  std::function<void()> onBegin;  ///< For the tool that keeps the order of operations. It runs before the function.

 private:
  void begin() override {
    if (onBegin) onBegin();
  }
};

}  // namespace cudaemu::emulator
