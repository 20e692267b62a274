#pragma once

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/libraries/nccl/transfers.h"

// Every call of NCCL is part of a group, if only of its own. Nothing starts until that ends.

namespace cudaemu::nccl {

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
/// A call in the group has been refused, so the group's end fails too, and starts nothing.
void spoilGroup(const device::Failure& failure);
void startGroup();
void endGroup();

inline constexpr int kInvalidArgument = 4;
inline constexpr int kInvalidUsage = 5;

/// Runs an entry point, and gives an `ncclResult_t`. `cudaErrorIllegalState` stands for invalid usage.
template <class Body>
int call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  switch (api::callFromLibrary(name, body)) {
    case cudaSuccess: return 0;
    case cudaErrorInvalidValue:
    case cudaErrorInvalidDevice: return kInvalidArgument;
    case cudaErrorNotSupported:
    case cudaErrorIllegalState: return kInvalidUsage;
    default: return 1;
  }
}

inline std::shared_ptr<Rank> rankOf(const void* handle) {
  std::shared_ptr<Rank> rank = device::tryFind<Rank>(handle);
  device::require(rank != nullptr, cudaErrorInvalidValue, "the communicator was never made, or has been destroyed");
  return rank;
}

}  // namespace cudaemu::nccl
