#pragma once

#include <sys/types.h>

#include <map>
#include <memory>

#include "emulator/memory/allocation.h"
#include "ocelot_like/device/shared_file.h"

// Memory and events that other processes use too.
//
// A process has one file, in which each byte that it exports lies at the offset of its own address. So exporting
// moves nothing that anyone points to. Locks on that file say who still has an allocation, and end with their process.

namespace cudaemu::device {

struct Event;

/// What the opaque bytes of a handle hold.
struct IpcHandle {
  enum class Kind : uint32_t { Memory = 0x6d637069, Event };

  Kind kind;
  pid_t process;
  int file;
  uint64_t offset;
  uint64_t size;
  uint64_t serial;
  uint64_t pool;
};

struct Import;

struct IpcState {
  SharedFile file;  ///< Made at the first export.
  uint64_t events = 0;
  std::map<std::pair<pid_t, uint64_t>, std::shared_ptr<Import>> imports;  ///< By exporter and serial.
};

IpcHandle exportMemory(emulator::Allocation& allocation);
void* importMemory(const IpcHandle& handle);
void closeImport(void* pointer);
/// Whether only `closeImport` may free it.
bool mustBeClosed(const emulator::Allocation& allocation);
/// Frees the imports that their exporters have freed, so that a later use is found.
void dropStaleImports();

IpcHandle exportEvent(Event& event);
std::shared_ptr<Event> importEvent(const IpcHandle& handle);
/// Tells other processes that the event has just been recorded.
void shareRecord(Event& event);
/// Makes the event stand for its latest record, whichever process made that.
void catchUp(Event& event);

}  // namespace cudaemu::device
