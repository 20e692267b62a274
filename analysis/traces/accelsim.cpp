// Accel-Sim's format: an xz file of text for each launch, which holds its blocks in order, each warp by warp.
//
// Blocks end in any order, and a warp's length stands before its lines. So workers compress pieces into a scratch file,
// and the end of the launch copies those into place.

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <filesystem>

#include "analysis/traces/files.h"
#include "analysis/traces/format.h"

namespace cudaemu::analysis::traces {
namespace {

using emulator::LanesOf;

constexpr size_t kLongestNumber = 20;

char* put(char* out, std::string_view text) { return std::copy(text.begin(), text.end(), out); }

template <class Integer>
char* putNumber(char* out, Integer value, int base = 10) {
  if (static_cast<uint64_t>(value) >= 10) return std::to_chars(out, out + kLongestNumber, value, base).ptr;
  *out = static_cast<char>('0' + value);  // As most differences between lanes are.
  return out + 1;
}

char* putMask(char* out, Mask mask) {
  if (mask == emulator::kAllLanes) return put(out, "ffffffff");
  for (int shift = 28; shift >= 0; shift -= 4) *out++ = "0123456789abcdef"[mask >> shift & 15];
  return out;
}

/// The simulator takes an access's size from its opcode.
std::string_view suffixFor(uint32_t size) {
  constexpr std::array<std::string_view, 5> kSuffixes{".U8", ".U16", "", ".64", ".128"};
  return kSuffixes[static_cast<size_t>(std::countr_zero(size))];
}

char* putAddresses(char* out, const Record& record) {
  const unsigned first = emulator::firstLane(record.lanes);
  const unsigned count = emulator::countLanes(record.lanes);
  const uint64_t* addresses = record.addresses + first;
  const auto stride = static_cast<int64_t>(count == 1 ? 0 : addresses[1] - addresses[0]);
  bool isStrided =
      std::countr_one(record.lanes >> first) == static_cast<int>(count) && stride == static_cast<int32_t>(stride);
  for (unsigned n = 2; isStrided && n < count; ++n)
    isStrided = static_cast<int64_t>(addresses[n] - addresses[n - 1]) == stride;
  const Space space = record.form->space;
  const bool isOffset = space == Space::Shared || space == Space::Local;
  out = put(out, isStrided ? " 1 0x" : " 2 0x");
  out = putNumber(out, isOffset ? addresses[0] % emulator::kWindowSize : addresses[0], 16);
  if (isStrided) return putNumber(put(out, " "), stride);
  uint64_t previous = addresses[0];
  for (const unsigned lane : LanesOf{record.lanes & (record.lanes - 1)}) {
    out = putNumber(put(out, " "), static_cast<int64_t>(record.addresses[lane] - previous));
    previous = record.addresses[lane];
  }
  return out;
}

class AccelSimLaunch final : public LaunchWriter {
 public:
  AccelSimLaunch(const std::string& folder, std::string name, std::string scratchFolder, const LaunchShape& launch,
                 bool hasLines)
      : shape(launch),
        scratch(std::move(scratchFolder)),
        name_(std::move(name)),
        path_(folder + '/' + name_),
        hasLines_(hasLines),
        pieceFile_(scratch + "/pieces", O_RDWR | O_CREAT) {}

  std::unique_ptr<BlockWriter> writeBlocks() override;

  /// Keeps what `write` puts in the file that it is given. A block's pieces must come in order.
  template <class Write>
  void addPiece(uint64_t firstBlock, Write write) {
    const std::scoped_lock lock(mutex_);
    const uint64_t begin = pieceFile_.size();
    write(pieceFile_);
    pieces_.push_back({firstBlock, begin, pieceFile_.size() - begin});
  }

  std::string finish() override {
    std::ranges::sort(pieces_);
    const std::string whole = scratch + "/whole";
    const File file(whole, O_WRONLY | O_CREAT);
    file.write(xz(header()));
    for (const Piece& piece : pieces_) file.copy(pieceFile_, piece.offset, piece.size);
    std::filesystem::remove(scratch + "/pieces");
    std::filesystem::rename(whole, path_);
    std::string lines;
    for (const auto& [address, size] : shape.uploads) lines += fmt::format("MemcpyHtoD,0x{:016x},{}\n", address, size);
    return lines + name_ + '\n';
  }

  const LaunchShape& shape;
  const std::string scratch;
  std::atomic<uint64_t> blocks = 0;

 private:
  struct Piece {
    uint64_t firstBlock;
    uint64_t offset;
    uint64_t size;

    auto operator<=>(const Piece&) const = default;
  };

  std::string header() const {
    // The simulator reads as many blocks as the grid has. Its 2024 versions know no binary version above 86.
    const emulator::Dim3 grid =
        blocks == shape.grid.volume() ? shape.grid : emulator::Dim3{static_cast<uint32_t>(blocks)};
    return fmt::format(
        "-kernel name = {}\n-kernel id = {}\n-grid dim = ({},{},{})\n-block dim = ({},{},{})\n-shmem = {}\n"
        "-nregs = {}\n-binary version = 80\n-cuda stream id = {}\n-shmem base_addr = 0x0000000001000000\n"
        "-local mem base_addr = 0x0000000002000000\n-nvbit version = none\n-accelsim tracer version = 5\n"
        "-enable lineinfo = {:d}\n\n"
        "#traces format = [line] PC mask destinations opcode sources width [mode addresses] immediate\n\n",
        shape.symbol, shape.number, grid.x, grid.y, grid.z, shape.block.x, shape.block.y, shape.block.z,
        shape.sharedBytes, shape.registers, shape.stream, hasLines_);
  }

  std::string name_;
  std::string path_;
  bool hasLines_;
  std::mutex mutex_;
  File pieceFile_;
  std::vector<Piece> pieces_;
};

class AccelSimBlock final : public BlockWriter {
 public:
  explicit AccelSimBlock(AccelSimLaunch& launch) : BlockWriter(launch.shape.warpsPerBlock), launch_(launch) {}

  void finish(std::span<const Record> exits) override {
    if (block_ != nextBlock_) flush();
    if (text_.empty()) firstBlock_ = block_;
    nextBlock_ = block_ + 1;
    const emulator::Dim3 index = launch_.shape.grid.locate(block_);
    fmt::format_to(std::back_inserter(text_), "#BEGIN_TB\nthread block = {},{},{}\n", index.x, index.y, index.z);
    for (unsigned warp = 0; warp < streams_.size(); ++warp) {
      const Stream& stream = streams_[warp];
      write(warp, exits[warp]);
      fmt::format_to(std::back_inserter(text_), "warp = {}\ninsts = {}\n", warp, stream.instructions);
      if (stream.spilled != 0) takeBackSpilled(warp);
      text_ += stream.held();
      if (text_.size() >= kLimitsPerPiece * limit_) flush();
    }
    text_ += "#END_TB\n";
    ++launch_.blocks;
  }

  void flush() override {
    if (text_.empty()) return;
    const std::string_view piece = xz(text_);
    launch_.addPiece(firstBlock_, [&](const File& file) { file.write(piece); });
    text_.clear();
    firstBlock_ = block_;
  }

 private:
  /// Small blocks that follow each other share a piece, which compresses far better.
  static constexpr size_t kLimitsPerPiece = 2;

  char* encode(char* out, unsigned /*warp*/, const Record& record) const override {
    const Form& form = *record.form;
    out = putMask(put(out, form.head), record.lanes);
    if (!form.transfer) return put(out, form.tail);
    const std::string_view tail = form.tail;
    const size_t opcodeEnd = tail.find('\t');
    out = put(put(put(out, tail.substr(0, opcodeEnd)), suffixFor(record.size)), tail.substr(opcodeEnd + 1));
    return put(putAddresses(putNumber(out, record.size), record), " 0\n");
  }

  std::string spillPath(unsigned warp) const { return fmt::format("{}/{}-{}", launch_.scratch, block_, warp); }
  void spill(unsigned warp, std::string_view bytes) override { appendToFile(spillPath(warp), xz(bytes)); }

  void takeBackSpilled(unsigned warp) {
    flush();
    const File spilled(spillPath(warp), O_RDONLY);
    launch_.addPiece(block_, [&](const File& file) { file.copy(spilled, 0, spilled.size()); });
    std::filesystem::remove(spillPath(warp));
  }

  AccelSimLaunch& launch_;
  std::string text_;
  uint64_t firstBlock_ = 0;  ///< The one in which `text_` begins.
  uint64_t nextBlock_ = 0;
};

std::unique_ptr<BlockWriter> AccelSimLaunch::writeBlocks() { return std::make_unique<AccelSimBlock>(*this); }

class AccelSimFormat final : public Format {
 public:
  explicit AccelSimFormat(bool hasLines) : hasLines_(hasLines) {
    name = "accelsim";
    listFile = "kernelslist.g";
  }

  /// The mask goes between the two parts. In an access's tail, a tab marks the place of the opcode's suffix.
  void prepare(Form& form) const override {
    form.head = fmt::format("{}{:04x} ", hasLines_ ? fmt::format("{} ", form.line) : "", form.pc);
    form.tail = fmt::format(" {} {}{} {} ", form.destination == 0 ? "0" : fmt::format("1 R{}", form.destination),
                            form.opcodes.sass, form.transfer ? "\t" : "", form.sources.size());
    for (const uint16_t source : form.sources) form.tail += fmt::format("R{} ", source);
    if (!form.transfer) form.tail += fmt::format("0 {}\n", form.immediate);
  }

  std::string pathOf(uint64_t launch) const override { return fmt::format("{}{}.traceg.xz", kLaunchPrefix, launch); }

  std::unique_ptr<LaunchWriter> write(const std::string& folder, const std::string& scratch, const LaunchShape& shape,
                                      const Listing& /*listing*/) const override {
    return std::make_unique<AccelSimLaunch>(folder, pathOf(shape.number), scratch, shape, hasLines_);
  }

 private:
  bool hasLines_;
};

}  // namespace

std::unique_ptr<Format> makeAccelSimFormat(bool hasLines) { return std::make_unique<AccelSimFormat>(hasLines); }

}  // namespace cudaemu::analysis::traces
