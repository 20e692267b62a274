// MacSim's two GPU formats: a folder for each launch, with a gzip file of binary records for each warp.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "analysis/traces/files.h"
#include "analysis/traces/format.h"

namespace cudaemu::analysis::traces {
namespace {

using emulator::kWarpSize;
using emulator::LanesOf;

constexpr int kMacsimVersion = 14;
constexpr uint64_t kMostBlocks = 1 << 16;
constexpr unsigned kMostResidentWarps = 64;
constexpr uint64_t kLineBytes = 128;
/// MacSim reads this many records at a time, and miscounts a warp whose last record is alone in its batch.
constexpr uint64_t kBatchRecords = 1000;
/// Above all of the emulator's own addresses.
constexpr uint64_t kLocalBase = 0x4000'0000'0000;

template <class T>
void put(char* record, size_t offset, T value) {
  std::memcpy(record + offset, &value, sizeof value);
}

uint64_t warpId(uint64_t block, unsigned warp) { return block << 16 | warp; }

class MacsimLaunch final : public LaunchWriter {
 public:
  MacsimLaunch(const MacsimLayout& records, std::string pathStem, std::string listed, const LaunchShape& launch,
               const Listing& forms)
      : layout(records),
        shape(launch),
        listing(forms),
        lengths(std::min(launch.grid.volume(), kMostBlocks) * launch.warpsPerBlock),
        stem_(std::move(pathStem)),
        listed_(std::move(listed)) {}

  std::string pathOf(uint64_t block, unsigned warp) const {
    return fmt::format("{}_{}.raw", stem_, warpId(block, warp));
  }
  std::unique_ptr<BlockWriter> writeBlocks() override;

  std::string finish() override {
    std::string warps;
    std::string info;
    uint64_t blocks = 0;
    for (uint64_t block = 0; block * shape.warpsPerBlock < lengths.size(); ++block) {
      if (lengths[block * shape.warpsPerBlock] == 0) continue;
      for (unsigned warp = 0; warp < shape.warpsPerBlock; ++warp) {
        // A launch that was cut short can lack blocks in the middle.
        if (blocks != block) std::filesystem::rename(pathOf(block, warp), pathOf(blocks, warp));
        warps += fmt::format("{} 0\n", warpId(blocks, warp));
        info += fmt::format("{} {}\n", warpId(blocks, warp), lengths[block * shape.warpsPerBlock + warp]);
      }
      ++blocks;
    }
    const unsigned blocksPerCore = std::clamp(shape.residentBlocks, 1U, kMostResidentWarps / shape.warpsPerBlock);
    appendToFile(stem_ + "_info.txt", info);
    appendToFile(stem_ + ".txt", fmt::format("{}\n{}\n{}\n{}\n{}", layout.name, kMacsimVersion, blocksPerCore,
                                             blocks * shape.warpsPerBlock, warps));
    return fmt::format("./{}\n", listed_);
  }

  const MacsimLayout& layout;
  const LaunchShape& shape;
  const Listing& listing;
  std::vector<uint64_t> lengths;  ///< By block and warp: the instructions written.

 private:
  std::string stem_;
  std::string listed_;
};

class MacsimBlock final : public BlockWriter {
 public:
  explicit MacsimBlock(MacsimLaunch& launch)
      : BlockWriter(launch.shape.warpsPerBlock), launch_(launch), layout_(launch.layout) {}

  void finish(std::span<const Record> exits) override {
    const uint64_t barriers = std::ranges::max_element(streams_, {}, &Stream::barriers)->barriers;
    for (unsigned warp = 0; warp < streams_.size(); ++warp) {
      const Stream& stream = streams_[warp];
      // MacSim stalls unless all of a block's warps reach each barrier.
      while (stream.barriers < barriers) write(warp, {&launch_.listing.barrier, exits[warp].lanes});
      if (((stream.spilled + stream.used) / layout_.recordBytes + 1) % kBatchRecords == 0)
        write(warp, {&launch_.listing.nothing, exits[warp].lanes});
      write(warp, exits[warp]);
      append(warp, exits[warp]);  // MacSim drops a warp's last record.
      spill(warp, stream.held());
      launch_.lengths[block_ * streams_.size() + warp] = stream.instructions;
    }
  }

 private:
  char* encode(char* out, unsigned warp, const Record& record) const override {
    std::memcpy(out, record.form->head.data(), layout_.recordBytes);
    put(out, layout_.lanes, record.lanes);
    put(out, layout_.taken, record.taken);
    if (!record.form->transfer) return out + layout_.recordBytes;
    put(out, layout_.size, static_cast<uint8_t>(record.size));
    const uint64_t* addresses = record.addresses;
    std::array<uint64_t, kWarpSize> local;
    if (record.form->space == Space::Local) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane)
        local[lane] = localAddress(warp, lane, addresses[lane] - emulator::kLocalWindow);
      addresses = local.data();
    }
    return &layout_ == &kNvbit ? addLines(out, record.lanes, addresses) : addLanes(out, record.lanes, addresses);
  }

  /// Lane 0's address is in the record, and the others follow it. An inactive lane's is 0.
  static char* addLanes(char* record, Mask lanes, const uint64_t* addresses) {
    constexpr size_t kUsed = (kWarpSize - 1) * sizeof *addresses;
    char* out = record + kNewptx.recordBytes;
    put(record, kNewptx.address, emulator::hasLane(lanes, 0) ? addresses[0] : 0);
    std::memcpy(out, addresses + 1, kUsed);
    std::memset(out + kUsed, 0, kNewptxAddressBytes - kUsed);
    for (const unsigned lane : LanesOf{~lanes >> 1}) put(out, lane * sizeof *addresses, uint64_t{0});
    return out + kNewptxAddressBytes;
  }

  /// MacSim takes local addresses as they are, so each thread has its own, interleaved as on a GPU.
  uint64_t localAddress(unsigned warp, unsigned lane, uint64_t offset) const {
    const uint64_t start = (block_ * streams_.size() + warp) * launch_.shape.localBytes;
    return kLocalBase + (start + offset / 4 * 4) * kWarpSize + uint64_t{lane} * 4 + offset % 4;
  }

  /// An access to several cache lines is followed by a copy for each, which the floating-point byte marks.
  char* addLines(char* record, Mask lanes, const uint64_t* addresses) const {
    std::array<uint64_t, kWarpSize> lines;
    lines[0] = addresses[emulator::firstLane(lanes)] / kLineBytes * kLineBytes;
    auto* end = lines.begin() + 1;
    uint64_t spread = 0;  // Most accesses lie in one line, which vectors show at once.
    for (unsigned lane = 0; lane < kWarpSize; ++lane) spread |= addresses[lane] ^ lines[0];
    for (const unsigned lane : LanesOf{spread < kLineBytes ? 0 : lanes}) {
      const uint64_t line = addresses[lane] / kLineBytes * kLineBytes;
      if (line != end[-1] && std::find(lines.begin(), end, line) == end) *end++ = line;
    }
    put(record, layout_.address, lines[0]);
    char* out = record + layout_.recordBytes;
    if (end == lines.begin() + 1) return out;
    for (const uint64_t line : std::span(lines.begin(), end)) {
      std::memcpy(out, record, kNvbit.recordBytes);
      put(out, 1, true);
      put(out, layout_.address, line);
      out += layout_.recordBytes;
    }
    return out;
  }

  void spill(unsigned warp, std::string_view bytes) override {
    appendToFile(launch_.pathOf(block_, warp), gzip(bytes));
  }

  MacsimLaunch& launch_;
  const MacsimLayout& layout_;
};

std::unique_ptr<BlockWriter> MacsimLaunch::writeBlocks() { return std::make_unique<MacsimBlock>(*this); }

uint8_t numberIn(const std::vector<std::string_view>& names, std::string_view name) {
  return static_cast<uint8_t>(std::ranges::find(names, name) - names.begin());
}

uint8_t nvbitOpcode(std::string_view sass) {
  // MacSim lacks the later of these, and would send ATOMS through the global cache.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kStandIns{{{"ATOMS", "LDS"},
                                                                                    {"LDGSTS", "LDG"},
                                                                                    {"LDGDEPBAR", "NOP"},
                                                                                    {"DEPBAR", "NOP"},
                                                                                    {"REDUX", "SHFL"},
                                                                                    {"DMMA", "HMMA"}}};
  sass = sass.substr(0, sass.find('.'));
  for (const auto& [name, standIn] : kStandIns) sass = sass == name ? standIn : sass;
  return numberIn(nvbitNames(), sass);
}

class MacsimFormat final : public Format {
 public:
  MacsimFormat(const MacsimLayout& layout, std::string stem) : layout_(layout), stem_(std::move(stem)) {
    name = &layout == &kNvbit ? "macsim-nvbit" : "macsim";
    listFile = "kernel_config.txt";
    listHeader = fmt::format("{}\n{}\n-1\n", layout.name, kMacsimVersion);
    mostBlocks = kMostBlocks;
  }

  void prepare(Form& form) const override {
    constexpr uint8_t kLastNvbitFloat = 25;
    constexpr std::array<uint8_t, kSpaces> kSpaceNumbers{2, 5, 3, 1};
    constexpr uint8_t kTextureSpace = 6;
    const bool isNvbit = &layout_ == &kNvbit;
    const uint8_t opcode = isNvbit ? nvbitOpcode(form.opcodes.sass) : numberIn(newptxNames(), form.opcodes.newptx);
    form.head.assign(layout_.recordBytes, 0);
    char* record = form.head.data();
    put(record, 0, opcode);
    put(record, 1, isNvbit ? opcode <= kLastNvbitFloat : form.opcodes.isFloat);
    put(record, 2, form.transfer && form.transfer != Transfer::Store);
    put(record, 3, form.flow);
    put(record, 4, static_cast<uint8_t>(form.sources.size()));
    put(record, 5, form.destination != 0);
    for (size_t n = 0; n < form.sources.size(); ++n) put(record, 6 + 2 * n, form.sources[n]);
    put(record, layout_.destinations, form.destination);
    put(record, layout_.instructionBytes, uint8_t{kInstructionBytes});
    put(record, layout_.pc, uint64_t{form.pc} + form.variant);  // MacSim decodes each PC once.
    put(record, layout_.target, uint64_t{form.target});
    put(record, layout_.address, uint64_t{form.reconvergence});
    if (!form.transfer) return;
    put(record, layout_.space,
        form.transfer == Transfer::TextureLoad ? kTextureSpace : kSpaceNumbers[static_cast<size_t>(form.space)]);
  }

  std::string pathOf(uint64_t launch) const override {
    return fmt::format("{}{}/{}.txt", kLaunchPrefix, launch, stem_);
  }

  std::unique_ptr<LaunchWriter> write(const std::string& /*folder*/, const std::string& scratch,
                                      const LaunchShape& shape, const Listing& listing) const override {
    return std::make_unique<MacsimLaunch>(layout_, scratch + '/' + stem_, pathOf(shape.number), shape, listing);
  }

 private:
  const MacsimLayout& layout_;
  std::string stem_;
};

}  // namespace

std::unique_ptr<Format> makeMacsimFormat(const MacsimLayout& layout, std::string stem) {
  return std::make_unique<MacsimFormat>(layout, std::move(stem));
}

}  // namespace cudaemu::analysis::traces
