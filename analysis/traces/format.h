#pragma once

#include "analysis/traces/listing.h"

// What a trace format must supply. The recorder gathers each warp's records, and knows no format by name.

namespace cudaemu::analysis::traces {

using emulator::Mask;

/// One warp instruction, as it was executed.
struct Record {
  const Form* form = nullptr;
  Mask lanes = 0;
  Mask taken = 0;                       ///< For a branch.
  uint32_t size = 0;                    ///< For an access: a lane's bytes, a power of two up to 16.
  const uint64_t* addresses = nullptr;  ///< Generic, by lane.
};

/// What is known of a launch before it runs.
struct LaunchShape {
  uint64_t number = 0;  ///< Counts the process's launches from 1, traced or not.
  std::string symbol{};
  emulator::Dim3 grid{};
  emulator::Dim3 block{};
  unsigned warpsPerBlock = 0;
  uint64_t stream = 0;
  uint64_t sharedBytes = 0;
  uint64_t localBytes = 0;  ///< For each thread.
  unsigned registers = 0;
  unsigned residentBlocks = 0;
  /// Copies from the host since the launch before: addresses and sizes.
  std::vector<std::pair<uint64_t, uint64_t>> uploads{};
};

struct Totals {
  uint64_t blocks = 0;
  uint64_t instructions = 0;
  uint64_t threadInstructions = 0;

  void operator+=(const Totals& other) {
    blocks += other.blocks;
    instructions += other.instructions;
    threadInstructions += other.threadInstructions;
  }
  bool operator==(const Totals&) const = default;
};

/// Encodes the blocks that run in one place, one after another. A warp's bytes go to disk when they pass a limit.
class BlockWriter {
 public:
  explicit BlockWriter(unsigned warps) : streams_(warps) {}
  virtual ~BlockWriter() = default;

  /// `number` is the block's linear index.
  void start(uint64_t number, size_t bytesPerWarp);
  void write(unsigned warp, const Record& record);
  /// Ends each warp with its own of `exits`.
  virtual void finish(std::span<const Record> exits) = 0;
  /// No more blocks follow.
  virtual void flush() {}

  Totals totals;

 protected:
  /// A record takes no more than this.
  static constexpr size_t kLongestRecord = 2304;

  struct Stream {
    std::vector<char> bytes;
    size_t used = 0;
    uint64_t spilled = 0;
    uint64_t instructions = 0;
    uint64_t barriers = 0;

    std::string_view held() const { return {bytes.data(), used}; }
  };

  /// Gives the end of what it wrote.
  virtual char* encode(char* out, unsigned warp, const Record& record) const = 0;
  virtual void spill(unsigned warp, std::string_view bytes) = 0;
  /// As `write`, for what a simulator does not count.
  void append(unsigned warp, const Record& record);

  uint64_t block_ = 0;
  size_t limit_ = 0;
  std::vector<Stream> streams_;
};

/// The files of one launch. Its block writers work concurrently.
class LaunchWriter {
 public:
  virtual ~LaunchWriter() = default;
  virtual std::unique_ptr<BlockWriter> writeBlocks() = 0;
  /// Completes the files, and gives the launch's lines in the format's list.
  virtual std::string finish() = 0;
};

class Format {
 public:
  virtual ~Format() = default;

  /// Fills in its `head` and `tail`.
  virtual void prepare(Form& form) const = 0;
  /// The launch's file in the trace folder. It begins with `kLaunchPrefix` and the launch's number.
  virtual std::string pathOf(uint64_t launch) const = 0;
  /// `scratch` is an empty folder in `folder`, named as the launch. It goes if it is left empty, or after a failure.
  virtual std::unique_ptr<LaunchWriter> write(const std::string& folder, const std::string& scratch,
                                              const LaunchShape& shape, const Listing& listing) const = 0;

  std::string_view name;
  std::string_view listFile;
  std::string listHeader;
  uint64_t mostBlocks = UINT64_MAX;
};

inline constexpr std::string_view kLaunchPrefix = "kernel-";

/// Where the fields of a MacSim record lie, beyond the first six bytes and the sources after them.
struct MacsimLayout {
  std::string_view name;
  size_t destinations, instructionBytes, lanes, taken, pc, target, address, size, space, recordBytes;
};

inline constexpr MacsimLayout kNewptx{"newptx", 16, 24, 28, 32, 40, 48, 56, 64, 68, 72};
inline constexpr MacsimLayout kNvbit{"nvbit", 14, 22, 24, 28, 32, 40, 48, 56, 60, 64};
/// After a `newptx` access come the addresses of lanes 1 to 31, in four records' room.
inline constexpr size_t kNewptxAddressBytes = 288;

/// `stem` names a launch's files.
std::unique_ptr<Format> makeMacsimFormat(const MacsimLayout& layout, std::string stem);
std::unique_ptr<Format> makeAccelSimFormat(bool hasLines);

}  // namespace cudaemu::analysis::traces
