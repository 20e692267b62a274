#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ptx/ir/ir.h"

// nvcc merges a function's local arrays into one variable, and only debug information says where each lies. A pointer
// that is made from one gets a tag (see `kLocalTagUnit`). Arithmetic, calls and memory keep the tag at no cost, so the
// engine knows at any access which array is meant.

namespace cudaemu::emulator {

struct Routine;

/// A variable of the source, as a part of a `.local` variable.
struct LocalArray {
  std::string name;
  uint32_t variable = 0;  ///< Among its function's.
  uint32_t begin = 0;
  uint32_t size = 0;
};

/// By the function's index in its module. The arrays of a function are in order, and do not overlap.
using LocalArraysByFunction = std::map<uint32_t, std::vector<LocalArray>>;

struct TaggedArray {
  const Routine* routine;
  LocalArray declared;

  uint64_t offsetInFrame() const;
};

/// The local arrays of one kernel whose pointers have tags.
class TaggedArrays {
 public:
  /// Changes the instructions that take the addresses of a routine's `arrays`, unless its code is optimised.
  void add(Routine& routine, std::span<const LocalArray> arrays);
  /// The array from which a generic address was made, or null.
  const TaggedArray* taggedIn(uint64_t address) const;
  /// What the program's pointers have added, if an array begins at `begin` of the routine's variable. Otherwise 0.
  uint64_t tagFor(const Routine& routine, uint32_t variable, uint64_t begin) const;

 private:
  std::vector<TaggedArray> arrays_;  ///< By tag less one.
};

}  // namespace cudaemu::emulator
