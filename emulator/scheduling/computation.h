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
    std::string_view input{};  ///< The argument's name, if its bytes are computed with.
  };

  /// Elements that it only copies, one to a row. A pitch may be negative, modulo 2^64.
  struct Move {
    Strided to;
    Strided from;
    Box box;
  };

  Computation(const HostStack& site, const Device& owner, std::function<void(Computation&)> body)
      : Callback(Kind::Task, site, [this, body = std::move(body)] { body(*this); }), device(owner) {}

  const Device& device;
  std::vector<Operand> operands;  ///< The body notes them as it runs.
  std::vector<Move> moves;        ///< Likewise. They are among the operands too, and all are made at once.
  std::vector<Operand> holes;     ///< The parts of what it writes that are copies of unwritten bytes.
  bool countsAsLaunch = true;
  const char* advice = nullptr;  ///< For an input that was never written, if its library has words of its own.
};

}  // namespace cudaemu::emulator
