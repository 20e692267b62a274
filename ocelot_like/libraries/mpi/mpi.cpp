// MPI runs as it is. The wrappers only note that a thread waits there, so that NCCL can tell a rank that will never
// come from a slow one.

#include "ocelot_like/libraries/mpi/mpi.h"

#include <array>
#include <mutex>
#include <utility>

#include "emulator/host/clock.h"
#include "ocelot_like/loader/interpose.h"

namespace cudaemu::mpi {
namespace {

constexpr std::array kNames{"MPI_Allgather", "MPI_Allgatherv", "MPI_Allreduce", "MPI_Alltoall",   "MPI_Alltoallv",
                            "MPI_Barrier",   "MPI_Bcast",      "MPI_Comm_dup",  "MPI_Comm_split", "MPI_Finalize",
                            "MPI_Gather",    "MPI_Gatherv",    "MPI_Mprobe",    "MPI_Probe",      "MPI_Recv",
                            "MPI_Reduce",    "MPI_Scatter",    "MPI_Scatterv",  "MPI_Send",       "MPI_Sendrecv",
                            "MPI_Ssend",     "MPI_Wait",       "MPI_Waitall",   "MPI_Waitany"};

/// Each parameter is an integer or a pointer, and MPI_Sendrecv has the most. The caller clears the stack, so a function
/// ignores those that it does not take.
using W = uintptr_t;
using Function = int(W, W, W, W, W, W, W, W, W, W, W, W);

constinit std::array<Function*, kNames.size()> theirs{};

/// On the stack of a thread, while it is in a call.
class Visit {
 public:
  explicit Visit(BlockingCall call) : call_(call) {
    const std::scoped_lock lock(mutex);
    next_ = std::exchange(first, this);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    const std::scoped_lock lock(mutex);
    Visit** link = &first;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }

  static std::optional<BlockingCall> of(emulator::ThreadId thread) {
    const std::scoped_lock lock(mutex);
    for (const Visit* each = first; each != nullptr; each = each->next_) {
      if (each->thread_ == thread) return each->call_;
    }
    return std::nullopt;
  }

 private:
  static inline constinit std::mutex mutex;
  static inline constinit Visit* first = nullptr;

  BlockingCall call_;
  emulator::ThreadId thread_ = emulator::thisThread();
  Visit* next_;
};

template <size_t Index, class... Words>
[[gnu::no_sanitize("address")]] int wrapper(Words... words) {
  const Visit visit({kNames[Index], __builtin_return_address(0), emulator::steadyNanoseconds()});
  return theirs[Index](words...);
}

}  // namespace

std::optional<BlockingCall> blockingCallOf(emulator::ThreadId thread) { return Visit::of(thread); }

void intercept(loader::Export& function) {
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    (function.take(kNames[Index], theirs[Index], wrapper<Index>), ...);
  }(std::make_index_sequence<kNames.size()>());
}

}  // namespace cudaemu::mpi
