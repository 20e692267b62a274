#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "emulator/program/local_arrays.h"
#include "emulator/program/shared_layout.h"

namespace cudaemu::emulator {

class Image;
class Tool;
struct Program;

/// A function as one kernel runs it: after the passes, and with a place for each variable.
struct Routine {
  uint32_t index = 0;  ///< Among the module's functions.
  ptx::Function code{};
  /// By variable: the address in its own space, or its offset in the frame.
  std::vector<uint64_t> addresses{};

  // A frame in local memory holds the parameters that no pointer reaches, and then the addressable variables.
  uint32_t addressableBegin = 0;
  uint32_t frameBytes = 0;
  uint32_t frameAlignment = 16;

  uint32_t addressableBytes() const { return frameBytes - addressableBegin; }
  bool isKernelParameter(uint32_t variable) const { return code.isKernel && variable < code.parameters.size(); }
  bool livesInFrame(uint32_t variable) const;
};

/// A kernel and every function that it can reach.
class Kernel {
 public:
  /// A GPU gives a thread at most this much local memory.
  static constexpr uint32_t kMaxFrameBytes = 512 << 10;

  Kernel(Image& image, uint32_t index);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  Image& image() const { return image_; }
  const std::string& name() const { return entry().code.name; }
  const Routine& entry() const { return routines_.front(); }
  const std::deque<Routine>& routines() const { return routines_; }
  /// The position in `routines()` of the module's function `index`, or `ptx::kNone`.
  uint32_t routineOf(uint32_t index) const;

  const std::vector<Extent>& parameters() const { return parameters_; }
  uint32_t parameterBytes() const {
    return parameters_.empty() ? 0 : parameters_.back().begin + parameters_.back().size;
  }
  const SharedLayout& shared() const { return shared_; }
  const TaggedArrays& localArrays() const { return localArrays_; }
  /// The stack that the kernel needs if nothing recurses.
  uint64_t staticStackBytes() const { return staticStackBytes_; }
  /// The address in its own space of a variable that is not in a frame, if it has one.
  std::optional<uint64_t> addressOf(const Routine& routine, const ptx::Operand& variable) const;

  /// The kernel as `decode` made it for these watchers, which is done again when their `revision` changes.
  template <class Decode>
  std::shared_ptr<const Program> program(const std::vector<Tool*>& tools, unsigned revision, Decode decode) {
    const std::scoped_lock lock(mutex_);
    auto& [decodedAt, known] = programs_[tools];
    if (!known || decodedAt != revision) known = decode();
    decodedAt = revision;
    return known;
  }

  /// What scheduling keeps from one launch to the next.
  struct History {
    std::atomic<bool> neverSynchronises = false;
    std::atomic<bool> waitsInLine = false;
    std::atomic<uint64_t> launches = 0;
    std::atomic<int64_t> serialNanoseconds = 0;
    std::atomic<double> nanosecondsPerWarp = 0;  ///< In recent launches.
  };
  mutable History history;

 private:
  void reach(uint32_t index);
  void layOutShared();
  void layOutParameters();
  void layOutFrame(Routine& routine);

  Image& image_;
  std::deque<Routine> routines_;
  std::map<uint32_t, uint32_t> routineOf_;
  std::vector<Extent> parameters_;
  SharedLayout shared_;
  TaggedArrays localArrays_;
  uint64_t staticStackBytes_ = 0;
  std::mutex mutex_;
  std::map<std::vector<Tool*>, std::pair<unsigned, std::shared_ptr<const Program>>> programs_;
};

/// The function or register that a `call` goes to.
const ptx::Operand* calleeOf(const ptx::Instruction& call);

}  // namespace cudaemu::emulator
