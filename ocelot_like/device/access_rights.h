#pragma once

#include <memory>
#include <vector>

#include "ocelot_like/device/context.h"

namespace cudaemu::emulator {
class Tool;
}  // namespace cudaemu::emulator

namespace cudaemu::device {

struct ForeignMemory;

/// Memory that exists, but that a context's kernels may not use: another device's, or a mapping that is read-only.
class AccessRights {
 public:
  struct Denial {
    uint64_t begin;
    uint64_t end;
    bool allowsReads;
    const char* why;
    const char* hint;
  };

  /// As they are now.
  explicit AccessRights(const Context& context);

  bool deniesNothing() const;
  /// Null if the access is allowed.
  const Denial* denialOf(uint64_t address, bool writes) const;

 private:
  void addMappings(int ordinal);

  std::shared_ptr<const ForeignMemory> foreign_;  ///< Null if there is one device.
  std::vector<Denial> mappings_;                  ///< In the order of their addresses.
};

/// Ends a launch that oversteps its rights. It watches only the launches that are denied something, so the engines'
/// fast paths need know nothing of devices.
std::unique_ptr<emulator::Tool> makeAccessRightsChecker();

}  // namespace cudaemu::device
