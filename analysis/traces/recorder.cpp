#include "analysis/traces/recorder.h"

#include <algorithm>
#include <utility>

#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::traces {
namespace {

using emulator::Access;
using emulator::BlockView;
using emulator::LanesOf;
using emulator::Place;
using emulator::WarpView;
using Role = Step::Role;

constexpr uint32_t kWidestAccess = 16;
constexpr uint64_t kBufferBytes = 16 << 20;
constexpr uint64_t kLeastPerWarp = 4 << 10;
constexpr uint64_t kMostPerWarp = 512 << 10;

Space spaceOf(const Access& access) {
  switch (access.place) {
    case Place::Shared: return Space::Shared;
    case Place::Local: return Space::Local;
    case Place::Param: return Space::Constant;
    default: return access.allocation->kind == emulator::MemoryKind::Constant ? Space::Constant : Space::Global;
  }
}

/// Apart, so that the compiler may use vectors.
void widen(uint64_t* __restrict addresses, uint64_t base, const uint32_t* __restrict offsets) {
  for (unsigned lane = 0; lane < emulator::kWarpSize; ++lane) addresses[lane] = base + offsets[lane];
}

class Recorder final : public emulator::BlockObserver {
 public:
  Recorder(Recording& recording, BlockWriter& writer, unsigned warps, std::atomic<uint64_t>& bufferedWarps)
      : recording_(recording),
        steps_(recording.listing->steps),
        writer_(writer),
        bufferedWarps_(bufferedWarps),
        exits_(warps),
        arrivals_(warps) {
    bufferedWarps_ += warps;
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() override { bufferedWarps_ -= exits_.size(); }

  void onStart(const BlockView& block) override {
    const uint64_t number = block.launch.config().grid.linear(block.index());
    isOpen_ = isRecording_ = number < recording_.blockLimit && !recording_.isFull();
    if (!isOpen_) return;
    ++recording_.blocksStarted;
    writer_.start(number, std::clamp(kBufferBytes / bufferedWarps_, kLeastPerWarp, kMostPerWarp));
    for (unsigned warp = 0; warp < exits_.size(); ++warp)
      exits_[warp] = {&recording_.listing->exit, block.initialLanes(warp)};
    std::ranges::fill(arrivals_, Arrival{});
  }

  void onEnd(const BlockView& block) override {
    if (!isOpen_) return;
    writeRequest();
    if (block.liveWarps() != 0) recording_.hasLiveLanes = true;
    if (!recording_.hasFailed) attempt([&] { writer_.finish(exits_); });
  }

  Verdict onInstruction(WarpView& warp, const emulator::Site& site) override {
    if (!isRecording_) return Verdict::Proceed;
    writeRequest();
    const Step& step = steps_[site.id];
    const Mask lanes = emulator::executingLanes(warp, *site.instruction);
    switch (step.role) {
      case Role::Plain: write(warp.index, {&step.plain, lanes}); break;
      case Role::Branch: write(warp.index, {&step.plain, warp.active, lanes}); break;
      case Role::Access:
        request_ = {&step.plain, lanes};
        requester_ = warp.index;
        break;
      case Role::Barrier:
        if (lanes == 0) write(warp.index, {&step.plain, 0});
        if (lanes != 0) arrivals_[warp.index] = {&step, arrivals_[warp.index].lanes | lanes};
        break;
      case Role::Exit: exitLanes(warp.index, step.plain, lanes); break;
    }
    return Verdict::Proceed;
  }

  /// Lanes that reach a barrier apart still pass it once, so its record waits until then.
  void onSynchronise(const BlockView& /*block*/, const emulator::Synchronisation& event) override {
    if (!isRecording_ || event.kind != emulator::Synchronisation::Kind::BarrierOpen) return;
    writeRequest();
    for (const unsigned warp : LanesOf{event.warps}) {
      const auto [step, lanes] = std::exchange(arrivals_[warp], {});
      if (step != nullptr) write(warp, {event.wholeBlock ? step->others.data() : &step->plain, lanes});
    }
  }

  /// The parts of an access are put together again. An instruction that makes several has a record for each.
  void beforeAccess(const WarpView& warp, const Access& access) override {
    if (!isRecording_) return;
    const Step& step = steps_[access.site->id];
    const Form& form = step.others[static_cast<size_t>(spaceOf(access))];
    if (request_.form == &step.plain) request_.form = nullptr;
    if (access.size > kWidestAccess) return writeInPieces(warp, form, access);
    const uint32_t size = std::bit_ceil(access.size);
    const bool overlaps = request_.form == &form && (request_.lanes & access.lanes) != 0;
    if (overlaps && form.transfer == Transfer::TextureLoad) return;  // A lane's first texel stands for the rest.
    if (overlaps || request_.form != &form || requester_ != warp.index) {
      writeRequest();
      request_ = {&form, 0, 0, size, addresses_.data()};
      requester_ = warp.index;
    }
    request_.lanes |= access.lanes;
    request_.size = std::max(request_.size, size);
    if (access.lanes == emulator::kAllLanes) {
      widen(addresses_.data(), access.base, access.offsets);
    } else {
      for (const unsigned lane : LanesOf{access.lanes}) addresses_[lane] = access.address(lane);
    }
  }

 private:
  struct Arrival {
    const Step* step = nullptr;
    Mask lanes = 0;
  };

  template <class Write>
  void attempt(Write write) {
    try {
      write();
    } catch (const std::exception& error) {
      recording_.fail(error.what());
      isRecording_ = false;
    }
  }

  /// Whether the record was written.
  bool write(unsigned warp, const Record& record) {
    if (recording_.instructionLimit != 0 && recording_.instructions++ >= recording_.instructionLimit) {
      recording_.isCapped = true;
      isRecording_ = false;
    }
    if (isRecording_) attempt([&] { writer_.write(warp, record); });
    return isRecording_;
  }

  void writeRequest() {
    if (request_.form == nullptr) return;
    write(requester_, request_);
    request_.form = nullptr;
  }

  /// A warp's last exit is left to the writer, which may have to put something before it.
  void exitLanes(unsigned warp, const Form& form, Mask lanes) {
    Record& last = exits_[warp];
    if (lanes == last.lanes) {
      last.form = &form;
    } else if (write(warp, {&form, lanes})) {
      last.lanes &= ~lanes;
    }
  }

  /// A bulk copy is written as if the warp's live lanes shared it.
  void writeInPieces(const WarpView& warp, const Form& form, const Access& access) {
    writeRequest();
    for (const unsigned owner : LanesOf{access.lanes}) {
      for (uint32_t done = 0; done < access.size;) {
        Mask lanes = 0;
        for (const unsigned lane : LanesOf{warp.alive()}) {
          if (done >= access.size) break;
          lanes |= emulator::laneBit(lane);
          addresses_[lane] = access.address(owner) + std::exchange(done, done + kWidestAccess);
        }
        if (!write(warp.index, {&form, lanes, 0, kWidestAccess, addresses_.data()})) return;
      }
    }
  }

  Recording& recording_;
  const std::vector<Step>& steps_;
  BlockWriter& writer_;
  std::atomic<uint64_t>& bufferedWarps_;
  bool isOpen_ = false;  ///< The block is in the trace.
  bool isRecording_ = false;
  std::vector<Record> exits_;  ///< By warp, with the lanes that have yet to exit.
  std::vector<Arrival> arrivals_;
  /// The latest instruction, if it accesses memory. It is a no-op until an access comes.
  Record request_;
  unsigned requester_ = 0;
  std::array<uint64_t, emulator::kWarpSize> addresses_{};
};

}  // namespace

emulator::Subscription recorderSubscription(const emulator::Site& site) {
  emulator::Subscription wanted{.execution = true};
  if (!transferOf(*site.instruction)) return wanted;
  // A copy between two spaces is written as its global side.
  if (site.mnemonic().spaces.size() < 2) wanted.accesses.fill(emulator::Subscription::Delivery::Immediate);
  wanted[Place::Global] = emulator::Subscription::Delivery::Immediate;
  return wanted;
}

std::unique_ptr<emulator::BlockObserver> makeRecorder(Recording& recording, BlockWriter& writer, unsigned warps,
                                                      std::atomic<uint64_t>& bufferedWarps) {
  return std::make_unique<Recorder>(recording, writer, warps, bufferedWarps);
}

}  // namespace cudaemu::analysis::traces
