#pragma once

#include <functional>

#include "ocelot_like/device/access_rights.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/libraries/common/boxes.h"

// A library's call is one operation in its stream. A worker runs it, and the tools learn exactly what it touched.

namespace cudaemu::libraries {

enum class Use : uint8_t {
  Read,
  Written,
  Updated,
  Moved,    ///< Read, but not computed with, so it need not be initialised.
  Swapped,  ///< Likewise, and written.
};

constexpr bool writes(Use use) { return use != Use::Read && use != Use::Moved; }
constexpr bool computesWith(Use use) { return use == Use::Read || use == Use::Updated; }

/// Thrown by a task for an index that would take a GPU's kernel outside an array. Other bugs are thrown as they are.
struct WildIndex : device::HostBug {};

/// Bytes that were never written, counted from the start of some range.
struct Hole {
  uint64_t offset;
  uint64_t size;
};

/// A call whose turn has come. A `HostBug` that is thrown ends it, with a finding at the caller's line.
struct Task {
  /// The bytes at an address, which the tools are not yet told of. Throws unless the call may use that many.
  emulator::Strided find(std::string_view name, uint64_t address, uint64_t span, bool isWritten) const;
  /// Likewise, and tells the tools. Null if there are no elements. The name must outlive the task.
  std::byte* reach(std::string_view name, const Slices& slices, Use use);

  // What is only moved stays unwritten in its new place. Both ranges must have been reached.
  static std::vector<Hole> holesIn(uint64_t address, uint64_t size);
  void leaveUnwritten(uint64_t address, std::span<const Hole> holes);

  emulator::Computation& computation;
  const device::AccessRights& rights;
};

emulator::OperationPtr makeTask(const device::Context& context, const emulator::HostStack& site,
                                std::function<void(Task&)> body);
/// `waits` is for a call that gives the host a result. It cannot be captured.
void enqueue(cudaStream_t stream, std::function<void(Task&)> body, bool waits = false);

}  // namespace cudaemu::libraries
