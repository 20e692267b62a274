#pragma once

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/libraries/nccl/meeting.h"

// Every call of NCCL is part of a group, if only of its own. Nothing starts until that ends.

namespace cudaemu::nccl {

/// A custom reduction's factor.
struct Scalar {
  std::array<std::byte, 8> bytes{};
  const void* onDevice = nullptr;
};

/// A call that moves data in a stream.
struct Transfer : Call {
  const void* source = nullptr;
  void* target = nullptr;
  std::shared_ptr<device::Stream> stream{};
  Scalar scalar{};
  bool isBarrier = false;  ///< Its input was unwritten, and so its result will be.
};

/// A rank's wish to be in a part of its communicator.
struct Division : Call {
  struct Wish {
    int colour;
    int key;
  };

  Wish wish{};
  void** result = nullptr;
};

Call callOfAll(std::shared_ptr<Rank> rank, Request request);
void addToGroup(Transfer transfer);
void addToGroup(Division division);
/// The rank joins the others of its communicator.
void addToGroup(std::shared_ptr<Rank> rank);
void startGroup();
void endGroup();

/// Runs an entry point, and gives an `ncclResult_t`. `cudaErrorIllegalState` stands for invalid usage.
template <class Body>
int call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  switch (api::callFromLibrary(name, body)) {
    case cudaSuccess: return 0;
    case cudaErrorInvalidValue:
    case cudaErrorInvalidDevice: return 4;
    case cudaErrorNotSupported:
    case cudaErrorIllegalState: return 5;
    default: return 1;
  }
}

inline std::shared_ptr<Rank> rankOf(const void* handle) {
  std::shared_ptr<Rank> rank = device::tryFind<Rank>(handle);
  device::require(rank != nullptr, cudaErrorInvalidValue, "the communicator was never made, or has been destroyed");
  return rank;
}

}  // namespace cudaemu::nccl
