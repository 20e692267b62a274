#include "emulator/scheduling/device_work.h"

namespace cudaemu::emulator {
namespace {

thread_local bool isInNext = false;

}  // namespace

bool DeviceWork::isSubmitting() { return isInNext; }

Operation::Progress DeviceWork::work() {
  isInNext = true;
  OperationPtr end = next_(latest_);
  isInNext = false;
  if (!end) return Progress::Exhausted;
  latest_ = std::move(end);
  return Progress::Waiting;
}

}  // namespace cudaemu::emulator
