#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "emulator/host/host_stack.h"
#include "emulator/memory/written_bytes.h"

namespace cudaemu::emulator {

enum class MemoryKind : uint8_t {
  Device,
  Variable,  ///< `__device__`
  Constant,  ///< `__constant__`
  Heap,      ///< From `malloc` in device code.
  Pinned,
  Managed,
  Registered,  ///< The program's own pages.
};

constexpr bool isHostVisible(MemoryKind kind) { return kind >= MemoryKind::Pinned; }

/// Where an allocation was made or freed.
struct Origin {
  HostStack host{};
  /// For device code: the source position, as the module may be gone by the time that a finding needs it.
  std::string function{};
  std::string file{};
  uint32_t line = 0;
};

/// The unit in which virtual memory is mapped.
inline constexpr uint64_t kVirtualPageBytes = 2 << 20;

/// The unit in which a trial saves memory before it writes there.
inline constexpr uint64_t kSavedUnitBytes = 1024;

/// What the running trial takes for granted about an allocation. It is a guess, so each has a test that fails the
/// trial.
enum class Premise : uint8_t {
  None,
  NeverRead,     ///< Its old contents are not saved. The engines refuse loads.
  NeverWritten,  ///< Loads need no notes.
  OnlyStrong,    ///< Strong accesses need no notes.
};

struct Allocation;

struct Mapping {
  const Allocation* allocation;
  uint64_t address;
};

/// The record outlives the memory, so that a stale pointer can be explained.
struct Allocation {
  uint64_t base = 0;
  std::atomic<uint64_t> accessible = 0;  ///< `size`, or 0 once freed.
  std::byte* bytes = nullptr;            ///< The emulator's. The host uses `base`, if it can.
  uint64_t size = 0;
  /// At least the number of bytes that `written` lacks. While it is 0, loads and stores need not look there.
  mutable std::atomic<int64_t> unwritten = 0;
  mutable std::unique_ptr<WrittenBytes> written;  ///< Null unless a tool asks for definedness.
  /// By unit: the latest trial to have saved it. It reaches as far as `kRowSlack` past each end. Its tool owns it.
  std::atomic<uint64_t>* savedIn = nullptr;
  uint64_t pitch = 0;  ///< From `cudaMallocPitch`, with the bytes that were asked for in each row. Otherwise 0.
  uint64_t rowBytes = 0;
  uint64_t serial = 0;  ///< Tells apart the allocations that have had this record, or this address.
  MemoryKind kind = MemoryKind::Device;
  mutable std::atomic<Premise> premise = Premise::None;
  bool isFreed = false;
  bool isSparse = false;  ///< Its bytes are our own pages, and so many that the host may lack room for them all.
  bool isShared = false;  ///< Another process may use its bytes at any time.
  int device = 0;
  unsigned flags = 0;  ///< The caller's, kept for it.
  std::string name;    ///< A variable's mangled name.
  /// If any of its pages of virtual memory has another mapping too: for each page, the mapping with the lowest address.
  std::vector<Mapping> firstMappings;
  std::function<void()> onFree;  ///< Called with the address space locked, before the bytes go.
  Origin made;
  Origin freed;

  bool contains(uint64_t address, uint64_t length) const {
    const uint64_t room = accessible.load(std::memory_order_relaxed);
    return address - base < room && length <= room - (address - base);
  }
  bool admits(bool isLoad) const {
    return isLoad ? premise.load(std::memory_order_relaxed) != Premise::NeverRead : kind != MemoryKind::Constant;
  }
  /// Whether only this process's device work can reach it, and its record stays its own.
  bool isPrivate() const { return !isHostVisible(kind) && kind != MemoryKind::Heap && !isShared; }
  std::byte* bytesAt(uint64_t address) const { return bytes + (address - base); }
};

}  // namespace cudaemu::emulator
