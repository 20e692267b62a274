#include "ocelot_like/device/ipc.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "emulator/common/lanes.h"
#include "emulator/host/pages.h"
#include "emulator/memory/address_space.h"
#include "emulator/memory/buffer.h"
#include "emulator/scheduling/scheduler.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/memory.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {

struct Import {
  SharedFile file;
  uint64_t serial;
  void* pointer;
  emulator::Allocation* allocation;
  bool isOfPool;
  unsigned timesOpened = 1;
  std::atomic<bool> isFreed = false;
};

/// Records are counted, and may complete in any process.
struct SharedEvent {
  std::atomic<uint64_t>& records() const { return *reinterpret_cast<std::atomic<uint64_t>*>(bytes.get()); }
  /// A process holds the lock on this byte while it owes the completion of that record.
  uint64_t lockOf(uint64_t record) const { return uint64_t{1} << 62 | handle.serial << 32 | record % UINT32_MAX; }

  IpcHandle handle;
  SharedFile file;
  std::shared_ptr<std::byte> bytes;
  uint64_t known = 0;  ///< The record that the event's operation stands for.
};

namespace {

using emulator::kPageSize;

constexpr uint64_t kAllAddresses = uint64_t{1} << 47;

// The bytes that are locked for an allocation.
uint64_t lockOfExporter(uint64_t serial) { return 2 * serial; }
uint64_t lockOfImporters(uint64_t serial) { return 2 * serial + 1; }

int16_t controlLock(const SharedFile& file, int command, int16_t type, uint64_t byte) {
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(byte), .l_len = 1, .l_pid = 0};
  fcntl(file.get(), command, &range);
  return range.l_type;
}

void holdLock(const SharedFile& file, uint64_t byte, bool holds = true) {
  controlLock(file, F_OFD_SETLK, holds ? F_RDLCK : F_UNLCK, byte);
}

bool isHeldElsewhere(const SharedFile& file, uint64_t byte) {
  return controlLock(file, F_OFD_GETLK, F_WRLCK, byte) != F_UNLCK;
}

const SharedFile& exportFile() {
  SharedFile& file = state().ipc.file;
  if (!file) file = SharedFile::make(kAllAddresses);
  return file;
}

SharedFile openFileOf(const IpcHandle& handle) {
  SharedFile file(open(fmt::format("/proc/{}/fd/{}", handle.process, handle.file).c_str(), O_RDWR | O_CLOEXEC));
  require(file.size() == kAllAddresses, cudaErrorInvalidResourceHandle, "the process that made the handle has ended");
  return file;
}

void requireForeign(const IpcHandle& handle, IpcHandle::Kind kind) {
  require(handle.kind == kind, kind == IpcHandle::Kind::Event ? cudaErrorMapBufferObjectFailed : cudaErrorInvalidValue,
          "no process made that handle");
  require(handle.process != getpid(), cudaErrorDeviceUninitialized, "a process cannot open its own handle");
}

const Import* importOf(const emulator::Allocation& allocation) {
  for (const auto& [key, import] : state().ipc.imports) {
    if (!import->isFreed && import->allocation == &allocation) return import.get();
  }
  return nullptr;
}

void punch(const SharedFile& file, uint64_t offset, uint64_t size) {
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(size));
}

/// A page may hold other allocations too, and may be in the file already.
void moveToFile(const emulator::Allocation& allocation, const SharedFile& file) {
  static constexpr std::array<std::byte, kPageSize> kEmpty{};
  std::byte* first = allocation.bytes - reinterpret_cast<uint64_t>(allocation.bytes) % kPageSize;
  const uint64_t size = emulator::roundUp(static_cast<uint64_t>(allocation.bytes - first) + allocation.size, kPageSize);
  for (std::byte* page = first; page != first + size; page += kPageSize) {
    const auto offset = reinterpret_cast<uint64_t>(page);
    std::memcmp(page, kEmpty.data(), kPageSize) == 0 ? punch(file, offset, kPageSize)
                                                     : file.write(offset, {page, kPageSize});
  }
  require(mmap(first, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(),
               reinterpret_cast<off_t>(first)) == first,
          cudaErrorMapBufferObjectFailed);
}

/// Nothing tells us what the other processes write.
void markShared(emulator::Allocation& allocation) {
  allocation.isShared = true;
  allocation.isSparse = false;
  if (allocation.written) allocation.written->complete();
  allocation.unwritten = 0;
}

void endExport(const emulator::Allocation& allocation, const SharedFile& file) {
  holdLock(file, lockOfExporter(allocation.serial), false);
  if (!isHeldElsewhere(file, lockOfImporters(allocation.serial)))
    return punch(file, reinterpret_cast<uint64_t>(allocation.bytes), allocation.size);
  reportMisuse({.what = "frees memory that another process still has open",
                .hint = "let the other processes close it first, and wait for that",
                .allocation = &allocation,
                .isWarning = true},
               allocation.freed.host);
}

std::shared_ptr<SharedEvent> openEvent(const IpcHandle& handle) {
  auto shared = std::make_shared<SharedEvent>(handle, openFileOf(handle));
  shared->bytes = shared->file.map(handle.offset, handle.size);
  return shared;
}

/// Stands for another process's record. It ends too if that process does.
class ForeignRecord : public emulator::Operation {
 public:
  explicit ForeignRecord(std::shared_ptr<SharedEvent> event)
      : Operation(Kind::Task, device::caller()), event_(std::move(event)), record_(event_->known) {}

 private:
  Progress work() override {
    if (!isHeldElsewhere(event_->file, event_->lockOf(record_))) return Progress::Exhausted;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    return Progress::Waiting;
  }

  std::shared_ptr<SharedEvent> event_;
  uint64_t record_;
};

}  // namespace

IpcHandle exportMemory(emulator::Allocation& allocation) {
  const SharedFile& file = exportFile();
  require(allocation.kind == emulator::MemoryKind::Device && importOf(allocation) == nullptr);
  if (!allocation.isShared) {
    machine().scheduler.drain(std::chrono::milliseconds(100));
    moveToFile(allocation, file);
    markShared(allocation);
    holdLock(file, lockOfExporter(allocation.serial));
    allocation.onFree = [&allocation, &file] { endExport(allocation, file); };
  }
  return {IpcHandle::Kind::Memory, getpid(),          file.get(), reinterpret_cast<uint64_t>(allocation.bytes),
          allocation.size,         allocation.serial, 0};
}

void* importMemory(const IpcHandle& handle) {
  requireForeign(handle, IpcHandle::Kind::Memory);
  auto& imports = state().ipc.imports;
  if (const auto known = imports.find({handle.process, handle.serial});
      known != imports.end() && !known->second->isFreed) {
    ++known->second->timesOpened;
    return known->second->pointer;
  }
  SharedFile file = openFileOf(handle);
  require(isHeldElsewhere(file, lockOfExporter(handle.serial)), cudaErrorNotPermitted,
          "the process that made the handle has freed the memory");
  holdLock(file, lockOfImporters(handle.serial));
  const std::shared_ptr<std::byte> mapping =
      file.map(handle.offset - emulator::kRowSlack, handle.size + 2 * emulator::kRowSlack);
  void* pointer = allocate(emulator::MemoryKind::Device, handle.size);
  emulator::Allocation& allocation = *allocationAt(pointer);
  const auto import = std::make_shared<Import>(std::move(file), handle.serial, pointer, &allocation, handle.pool != 0);
  markShared(allocation);
  // The mapping lasts as long as the record, because a racing kernel may be touching it.
  allocation.onFree = [import, mapping, own = std::exchange(allocation.bytes, mapping.get() + emulator::kRowSlack)] {
    import->allocation->bytes = own;
    holdLock(import->file, lockOfImporters(import->serial), false);
    import->isFreed = true;
  };
  imports[{handle.process, handle.serial}] = import;
  return pointer;
}

void closeImport(void* pointer) {
  auto& imports = state().ipc.imports;
  const auto found = std::ranges::find(imports, pointer, [](const auto& entry) { return entry.second->pointer; });
  require(found != imports.end(), cudaErrorInvalidValue, "cudaIpcOpenMemHandle did not give that pointer");
  if (--found->second->timesOpened != 0) return;
  const std::shared_ptr<Import> import = imports.extract(found).mapped();
  release(pointer);
  import->file = SharedFile();
}

bool mustBeClosed(const emulator::Allocation& allocation) {
  const Import* import = importOf(allocation);
  return import != nullptr && !import->isOfPool;
}

void dropStaleImports() {
  std::erase_if(state().ipc.imports, [](const auto& entry) {
    Import& import = *entry.second;
    if (!import.isFreed && !isHeldElsewhere(import.file, lockOfExporter(import.serial)))
      machine().memory.free(*import.allocation, {.function = "<the process that exported it>"});
    if (import.isFreed) import.file = SharedFile();
    return import.isFreed && ownershipOf(*import.allocation) == nullptr;
  });
}

IpcHandle exportEvent(Event& event) {
  require((event.flags & cudaEventInterprocess) != 0, cudaErrorInvalidResourceHandle,
          "the event was made without cudaEventInterprocess");
  require(!event.shared || event.shared->handle.process == getpid(), cudaErrorInvalidResourceHandle,
          "only the process that made an event can export it");
  if (event.shared) return event.shared->handle;
  // No allocation has so low an address.
  const uint64_t serial = state().ipc.events++;
  constexpr uint64_t kSize = sizeof(uint64_t);
  event.shared = openEvent({IpcHandle::Kind::Event, getpid(), exportFile().get(), serial * kSize, kSize, serial, 0});
  if (event.recorded && !event.recorded->isComplete()) shareRecord(event);
  return event.shared->handle;
}

std::shared_ptr<Event> importEvent(const IpcHandle& handle) {
  requireForeign(handle, IpcHandle::Kind::Event);
  auto event = std::make_shared<Event>(cudaEventInterprocess | cudaEventDisableTiming);
  event->shared = openEvent(handle);
  return event;
}

void shareRecord(Event& event) {
  SharedEvent& shared = *event.shared;
  const uint64_t record = shared.known = shared.records() + 1;
  holdLock(shared.file, shared.lockOf(record));
  shared.records() = record;
  const auto complete = [kept = event.shared, record] { holdLock(kept->file, kept->lockOf(record), false); };
  Placement{event.context, 0, {event.recorded}}.submit(
      std::make_shared<emulator::Callback>(emulator::Operation::Kind::Task, caller(), complete));
}

void catchUp(Event& event) {
  SharedEvent& shared = *event.shared;
  const uint64_t latest = shared.records();
  if (std::exchange(shared.known, latest) == latest) return;
  event.recorded = !isHeldElsewhere(shared.file, shared.lockOf(latest))
                       ? nullptr
                       : Placement{event.context, 0, {}}.submit(std::make_shared<ForeignRecord>(event.shared));
}

}  // namespace cudaemu::device
