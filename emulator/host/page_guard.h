#pragma once

#include <optional>

#include "emulator/host/host_range.h"

// Which pages of the process are closed to the program, so that its accesses fault. Any thread may call these.

namespace cudaemu::emulator {

/// What is stopped, in rising order.
enum class Guard : uint8_t { Nothing, Writes, Everything };

constexpr bool stops(Guard guard, bool writes) { return guard >= (writes ? Guard::Writes : Guard::Everything); }

/// Guards the pages at least so. False if some must stay open for now.
bool tightenGuard(HostRange pages, Guard guard);
/// Guards them at most so.
void loosenGuard(HostRange pages, Guard guard);
/// Opens a page, and keeps it open until `forgetGuard`.
void exemptFromGuard(HostRange page);
void forgetGuard(HostRange pages);
/// The strictest on any of these bytes.
Guard guardOn(HostRange range);
/// Rises whenever a page is opened.
uint64_t guardOpenings();
void noteGuardOpening();

/// Only the addresses of pinned and managed memory may be guarded, and those that are *borrowed* from the program.
void setGuardedWindow(HostRange window);
/// False if too many are borrowed, or the program cannot write them.
bool borrow(HostRange range, Guard guard);
void giveBack(HostRange range);
// These take no lock, and need no constructor.
bool isBorrowed(HostRange range);
bool mayBeGuarded(HostRange range);
inline constexpr unsigned kMostBorrowed = 64;
struct Borrowed {
  HostRange range;
  Guard guard;
};
/// Slots from here on are unused.
unsigned borrowedSlots();
Borrowed borrowedAt(unsigned slot);

/// Keeps pages open while it lives, whatever guard is asked for: a system call fails on a closed page, and does not
/// fault.
class OpenPages {
 public:
  explicit OpenPages(HostRange range);
  OpenPages(const OpenPages&) = delete;
  OpenPages& operator=(const OpenPages&) = delete;
  ~OpenPages();

 private:
  HostRange range_;
  std::optional<unsigned> slot_;
};

}  // namespace cudaemu::emulator
