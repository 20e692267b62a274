#include "ocelot_like/model/context.h"

#include "emulator/scheduling/scheduler.h"

namespace cudaemu::model {
namespace {

cudaError_t errorOf(emulator::FaultKind fault) {
  using enum emulator::FaultKind;
  switch (fault) {
    case InvalidAddress:
    case StackOverflow: return cudaErrorIllegalAddress;
    case Misaligned: return cudaErrorMisalignedAddress;
    case InvalidCall: return cudaErrorInvalidPc;
    case IllegalInstruction: return cudaErrorIllegalInstruction;
    case Assert: return cudaErrorAssert;
    case Trap: return cudaErrorLaunchFailure;
    case Deadlock:
    case Timeout: return cudaErrorLaunchTimeout;
    case Unsupported: return cudaErrorNotSupported;
    default: return cudaSuccess;
  }
}

}  // namespace

void Context::submit(const emulator::OperationPtr& operation) {
  const std::scoped_lock lock(mutex_);
  device.machine.scheduler.submit(operation, {&last_, 1});
  last_ = operation;
}

void Context::synchronize() {
  std::unique_lock lock(mutex_);
  const emulator::OperationPtr last = last_;
  lock.unlock();
  if (last) device.machine.scheduler.wait(*last);
  device.flushPrinted();
  requireHealthy();
}

void Context::requireHealthy() const {
  const cudaError_t error = errorOf(device.fault());
  require(error == cudaSuccess, error);
}

}  // namespace cudaemu::model
