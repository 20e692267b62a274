#pragma once

#include "emulator/scheduling/transfers.h"

namespace cudaemu::emulator {

/// Host code that stands in for a library's kernel. Tools learn what it touches from its operands.
class Computation : public Callback {
 public:
  struct Operand {
    Strided side;
    Box box;
    bool isWritten;
  };

  Computation(const HostStack& site, const Device& owner, std::vector<Operand> touched, std::function<void()> body)
      : Callback(Kind::Task, site, std::move(body)), device(owner), operands(std::move(touched)) {}

  const Device& device;
  const std::vector<Operand> operands;
};

}  // namespace cudaemu::emulator
