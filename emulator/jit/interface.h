#pragma once

#include <span>
#include <string>
#include <vector>

#include "emulator/common/lanes.h"
#include "emulator/program/shared_layout.h"

// What generated code, the driver that calls it and the module that makes it agree on.

namespace cudaemu::emulator {
struct Allocation;
struct Note;
struct Notebooks;
struct Tally;
}  // namespace cudaemu::emulator

namespace cudaemu::emulator::jit {

class Plan;

/// Why a warp stopped. Below `kExited`, it stands at the barrier before that entry.
using Stop = uint32_t;
inline constexpr Stop kExited = 1 << 28;
inline constexpr Stop kFailed = kExited + 1;  ///< It ended the launch.
inline constexpr Stop kMixed = kExited + 2;   ///< Only as a region's result: its warps stopped for different reasons.
inline constexpr Stop kLeft = 1U << 31;       ///< Plus the number of a Handover.
inline constexpr Stop kYields = 1 << 30;      ///< With `kLeft`: it has looped for long, or may be waiting.
inline constexpr Stop kGoesOn = 1 << 29;      ///< With `kLeft`: it stands at the door of another section.

constexpr uint32_t handoverIn(Stop stop) { return stop & ~(kLeft | kYields | kGoesOn); }

/// A warp goes back to the interpreter, which looks for waits and stop requests, after this many back edges.
inline constexpr int32_t kBackEdges = 1 << 18;

/// The most blocks at which lanes can be waiting in compiled code.
inline constexpr size_t kMaxWaiting = 123;

/// A warp between regions. Its registers follow, in the slots that the interpreter's frame has, but a regular value
/// keeps only its rows' first lanes, 8 bytes apart.
struct alignas(64) WarpState {
  Stop stop;  ///< A section goes on from there.
  Mask lanes;
  Mask later;                             ///< Of a plan by thread: the lanes that are still at the region's entry.
  Mask alive;                             ///< In a called function: all the warp's threads, wherever they are.
  int32_t backEdges;                      ///< Between sections: how many are left.
  std::array<Mask, kMaxWaiting> waiting;  ///< In the order of `Handover::waiting`.
};

/// The allocation that an Anchor points into. Its sizes are 0 if there is none.
struct AnchoredMemory {
  uint64_t base = 0;
  uint64_t readableSize = 0;
  uint64_t writableSize = 0;
  std::byte* bytes = nullptr;
  const Allocation* allocation = nullptr;
};

enum class Interpreted : uint32_t { Done, MustLeave, Failed };

/// Generated code holds no address of this process, so that it can be cached. It finds everything here.
struct Context {
  PerLane<uint32_t> offsets;                ///< For the hooks of accesses.
  std::array<PerLane<uint32_t>, 4> values;  ///< Likewise.
  std::array<Mask, 8> unwrittenLanes;       ///< By element, from `findUnwritten`.
  std::byte* states;
  std::array<std::byte*, kWarpSize> frames;       ///< By warp: the interpreter's registers.
  std::array<std::byte*, kWarpSize> locals;       ///< By warp.
  std::array<uint64_t*, kWarpSize> writtenLocal;  ///< By warp, if the program tracks definedness.
  uint32_t frameBase;                             ///< Of a called function, in local memory.
  std::byte* shared;
  const Extent* sharedExtents;
  const int64_t* unwrittenShared;
  const std::byte* launchBank;
  const std::byte* parameters;
  const PerLane<uint32_t>* threadIndices;
  const AnchoredMemory* anchors;
  const void* leaves;
  const Allocation* nothing;  ///< An empty one.
  Tally* tallies;
  Notebooks* notebooks;  ///< Null unless the launch is on trial.
  std::array<uint32_t, 3> blockIndex;

  /// Runs one instruction's ops on the operands in the warp's frame. For a call, it runs the callee too.
  Interpreted (*interpret)(Context*, uint32_t position, uint32_t warp, Mask active, Mask alive);
  /// Takes a valid access. `allocation` is null for shared memory.
  using AccessHook = uint32_t (*)(Context*, uint32_t position, uint32_t warp, Mask lanes, uint64_t base,
                                  const uint32_t* offsets, const Allocation* allocation);
  /// Gives 0 if some of its bytes may be unwritten.
  AccessHook isWritten;
  /// Tells the tools of it, and marks the bytes that it stores.
  AccessHook beforeAccess;
  /// Quicker forms of those two, for one thread's access to global memory that no tool watches.
  using ThreadHook = uint32_t (*)(Context*, const Allocation* allocation, uint64_t address, uint32_t size);
  ThreadHook isWrittenForThread;
  ThreadHook markForThread;
  AccessHook findUnwritten;
  /// Follows `beforeAccess`, where a tool asked for immediate delivery.
  void (*afterAccess)(Context*);
  // See `BlockScreen`. Those for notes give 0 if the access must not be made.
  using NoteHook = uint32_t (*)(Context*, const Note* note, const Allocation* allocation);
  NoteHook prepareWrite;
  NoteHook takeListed;
  AccessHook takeShared;
  void (*emptyNotebooks)(Context*);
};

/// The code of one unit of a plan. It runs each of `warps` until that stops.
using Region = Stop (*)(Context*, uint32_t warps);

struct Compiled {
  std::vector<Region> regions;  ///< For the units asked for; null for one where lanes wait at too many places.
  std::string error;
  std::string ir;
};

struct CompileOptions {
  bool mayUseAvx512;
  bool wantsIr;
};

/// The one export of the module that holds LLVM. The code that it makes lasts as long as the process.
using CompileFunction = void (*)(const Plan& plan, std::span<const uint32_t> units, CompileOptions options,
                                 Compiled& result);
inline constexpr const char* kCompileFunctionName = "cudaemuCompile";

}  // namespace cudaemu::emulator::jit
