// The driver's log of errors. Ours stays empty, since findings tell the user why a call failed.

#include "ocelot_like/api/driver/api.h"

using cudaemu::device::setIfAsked;

// Clients subscribe before `cuInit`, and may fork afterwards, so this does not start the emulator.
CUresult cuLogsRegisterCallback(CUlogsCallback callbackFunc, void* /*userData*/, CUlogsCallbackHandle* callback_out) {
  static constinit char subscription = 0;
  setIfAsked(callback_out, reinterpret_cast<CUlogsCallbackHandle>(&subscription));
  return callbackFunc == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle callback) {
  return callback == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLogsCurrent(CUlogIterator* iterator_out, unsigned /*flags*/) {
  setIfAsked(iterator_out, 0U);
  return iterator_out == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuLogsDumpToMemory(CUlogIterator* /*iterator*/, char* buffer, size_t* size, unsigned /*flags*/) {
  if (buffer == nullptr || size == nullptr || *size == 0) return CUDA_ERROR_INVALID_VALUE;
  *buffer = 0;
  *size = 0;
  return CUDA_SUCCESS;
}
