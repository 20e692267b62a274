#pragma once

#include <cstdint>
#include <span>
#include <string>

// What a call of NCCL asks for, and its arithmetic. The numbers are those of `nccl.h`.

namespace cudaemu::nccl {

enum class Verb : uint8_t {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  Gather,
  Scatter,
  AlltoAll,
  Send,
  Recv,
  Join,
  Split
};

/// Who sends what to whom. A *part* is `count` elements.
struct Pattern {
  enum class Arrival : uint8_t { Combined, Whole, ByRank };

  const char* name;
  bool onlyRootSends;
  bool onlyRootReceives;
  bool sendsByRank;  ///< Each rank gets a part of its own.
  Arrival arrival;
};

inline constexpr int kTypes = 12;
enum Reduction : int { kSum, kProduct, kMax, kMin, kAverage, kFirstCustom };

/// All ranks must make the same one. The root of a send or a receive is the rank that sends.
struct Request {
  Verb verb;
  uint64_t count = 0;
  int type = 0;
  int reduction = kSum;  ///< Any custom one is `kFirstCustom`.
  int root = 0;

  const Pattern& pattern() const;
  bool isPointToPoint() const { return verb == Verb::Send || verb == Verb::Recv; }
  uint64_t partBytes() const;
  bool agreesWith(Request other) const;
  /// "ncclAllReduce of 64 ncclFloat32 with ncclSum"
  std::string describe() const;
  bool operator==(const Request&) const = default;
};

/// Before a sum: multiplies by a custom reduction's `scalar`, or else divides floats for an average.
void prescale(const Request& request, int ranks, const std::byte* scalar, std::span<std::byte> part);
/// `parts` are in the order of the ranks. Each step is rounded to the type, as on a GPU.
void combine(const Request& request, std::span<const std::byte* const> parts, std::byte* result);

}  // namespace cudaemu::nccl
