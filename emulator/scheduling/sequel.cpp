#include "emulator/scheduling/sequel.h"

namespace cudaemu::emulator {
namespace {

thread_local bool isInNext = false;

}  // namespace

bool Sequel::isSubmitting() { return isInNext; }

Operation::Progress Sequel::work() {
  isInNext = true;
  OperationPtr end = next_(latest_);
  isInNext = false;
  if (!end) return Progress::Exhausted;
  latest_ = std::move(end);
  return Progress::Waiting;
}

}  // namespace cudaemu::emulator
