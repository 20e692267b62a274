// Streams that write and wait for words of memory, and events of whole contexts.

#include <fmt/core.h>

#include <thread>

#include "analysis/findings/collector.h"
#include "analysis/source/sites.h"
#include "emulator/memory/allocation.h"
#include "emulator/scheduling/scheduler.h"
#include "emulator/scheduling/value_wait.h"
#include "ocelot_like/api/driver/api.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"

using namespace cudaemu::device;
using namespace cudaemu::driver;
namespace emulator = cudaemu::emulator;

namespace {

struct Word {
  Word(CUdeviceptr at, unsigned bytes, bool isWritten)
      : place(locate({pointerOf(at)}, {bytes}, "address", isWritten, false)), address(at), size(bytes) {
    require(address % bytes == 0);
  }

  bool isLive() const { return place.allocation->accessible != 0; }
  uint64_t readWord() const {
    return size == 4 ? std::atomic_ref(*reinterpret_cast<uint32_t*>(place.bytes)).load()
                     : std::atomic_ref(*reinterpret_cast<uint64_t*>(place.bytes)).load();
  }
  void writeWord(uint64_t value) const {
    size == 4 ? std::atomic_ref(*reinterpret_cast<uint32_t*>(place.bytes)).store(static_cast<uint32_t>(value))
              : std::atomic_ref(*reinterpret_cast<uint64_t*>(place.bytes)).store(value);
    if (const emulator::Allocation& whole = *place.allocation; whole.written)
      whole.unwritten -= whole.written->fill(static_cast<uint64_t>(place.bytes - whole.bytes), size, true);
  }

  emulator::Strided place;
  uint64_t address;
  unsigned size;
};

struct Comparison {
  bool passes(uint64_t found) const {
    const unsigned unused = 64 - 8 * word.size;
    switch (how) {
      case CU_STREAM_WAIT_VALUE_GEQ: return static_cast<int64_t>((found - value) << unused) >= 0;
      case CU_STREAM_WAIT_VALUE_EQ: return found == value;
      case CU_STREAM_WAIT_VALUE_AND: return (found & value) != 0;
      default: return ~(found | value) << unused != 0;
    }
  }

  Word word;
  uint64_t value;
  unsigned how;
};

class Write : public emulator::ValueWrite, public std::enable_shared_from_this<Write> {
 public:
  Write(const emulator::HostStack& site, Word word, uint64_t value)
      : ValueWrite(site, *word.place.allocation, word.address, word.size), word_(word), value_(value) {}

 private:
  Progress work() override {
    if (!word_.isLive()) return Progress::Exhausted;
    const std::scoped_lock lock(state().streamWrites.mutex);
    state().streamWrites.latest[word_.place.bytes] = {value_, shared_from_this()};
    word_.writeWord(value_);
    return Progress::Exhausted;
  }

  Word word_;
  uint64_t value_;
};

class Wait : public emulator::ValueWait {
 public:
  Wait(const emulator::HostStack& site, Comparison comparison)
      : ValueWait(site, *comparison.word.place.allocation, comparison.word.address, comparison.word.size),
        comparison_(comparison) {}

 private:
  bool opens() {
    StreamWrites& writes = state().streamWrites;
    const std::scoped_lock lock(writes.mutex);
    const uint64_t found = comparison_.word.readWord();
    if (!comparison_.passes(found)) return false;
    const auto write = writes.latest.find(comparison_.word.place.bytes);
    if (write != writes.latest.end() && write->second.first == found) opener = write->second.second;
    mayFollowHost = !opener && isHostVisible(allocation.kind);
    return true;
  }

  Progress work() override {
    const uint64_t era = machine().scheduler.era();
    if (!comparison_.word.isLive() || opens()) return Progress::Exhausted;
    const emulator::MemoryKind memory = allocation.kind;
    using enum emulator::Helpers;
    const auto helpers = memory == emulator::MemoryKind::Registered || allocation.isShared ? Anyone
                         : isHostVisible(memory)                                           ? HostThreads
                                                                                           : Operations;
    if (!machine().scheduler.isDeadlocked(*this, era, helpers)) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      return Progress::Waiting;
    }
    collector().add({.kind = "deadlock",
                     .message = fmt::format("{} waits for a value that nothing will write", caller.call),
                     .sites = {cudaemu::analysis::hostSite("call", "called", caller)},
                     .notes = {fmt::format("The word holds {}, and is compared with {}. A GPU would wait for ever.",
                                           comparison_.word.readWord(), comparison_.value)},
                     .hint = "write the value from another stream, before the host waits"});
    return Progress::Exhausted;
  }

  Comparison comparison_;
};

void write(CUstream stream, CUdeviceptr address, uint64_t value, unsigned size, unsigned flags) {
  require(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
  const Word word(address, size, true);
  Stream::of(stream)->enqueue(
      LibraryWork{[=](const auto& site) { return std::make_shared<Write>(site, word, value); }});
}

void wait(CUstream stream, CUdeviceptr address, uint64_t value, unsigned size, unsigned flags) {
  require((flags & CU_STREAM_WAIT_VALUE_FLUSH) == 0, cudaErrorNotSupported);
  require(flags <= CU_STREAM_WAIT_VALUE_NOR);
  const Comparison comparison{{address, size, false}, value, flags};
  Stream::of(stream)->enqueue(
      LibraryWork{[comparison](const auto& site) { return std::make_shared<Wait>(site, comparison); }});
}

}  // namespace

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return call([&] { write(stream, address, value, 4, flags); });
}

CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return call([&] { write(stream, address, value, 8, flags); });
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return call([&] { wait(stream, address, value, 4, flags); });
}

CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return call([&] { wait(stream, address, value, 8, flags); });
}

CUresult cuStreamBatchMemOp_v2(CUstream stream, unsigned count, CUstreamBatchMemOpParams* steps, unsigned flags) {
  return call([&] {
    require(flags == 0 && count <= 256);
    for (const CUstreamBatchMemOpParams& step : listOf(steps, count)) {
      const auto& p = step.waitValue;  // A write has the same fields.
      switch (step.operation) {
        case CU_STREAM_MEM_OP_WAIT_VALUE_32: wait(stream, p.address, p.value, 4, p.flags); break;
        case CU_STREAM_MEM_OP_WAIT_VALUE_64: wait(stream, p.address, p.value64, 8, p.flags); break;
        case CU_STREAM_MEM_OP_WRITE_VALUE_32: write(stream, p.address, p.value, 4, p.flags); break;
        case CU_STREAM_MEM_OP_WRITE_VALUE_64: write(stream, p.address, p.value64, 8, p.flags); break;
        case CU_STREAM_MEM_OP_BARRIER: break;  // A stream's steps are in order already.
        case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES: fail(cudaErrorNotSupported);
        default: fail(cudaErrorInvalidValue);
      }
    }
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call([&] { at(context) = Stream::of(stream)->context.handle(); });
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  setIfAsked(green, nullptr);
  return cuStreamGetCtx(stream, context);
}

CUresult cuCtxRecordEvent(CUcontext handle, CUevent eventHandle) {
  return call([&] {
    Context& context = *find<Context>(handle, cudaErrorDeviceUninitialized);
    const auto event = find<Event>(eventHandle);
    require(&event->context == &context, cudaErrorInvalidResourceHandle);
    for (Stream* stream : context.capturedStreams()) stream->requireNoCapture();
    event->capture.reset();
    event->isCaptured = false;
    event->recorded = submitMarker(std::array{context.join()});
  });
}
