#include "analysis/traces/reader.h"

#include <fmt/core.h>
#include <lzma.h>
#include <zlib.h>

#include <charconv>
#include <cstring>
#include <fstream>

namespace cudaemu::analysis::traces {
namespace {

using emulator::LanesOf;
using Visit = std::function<void(const ReadRecord&)>;

void require(bool holds, const std::string& path, std::string_view complaint) {
  if (!holds) throw std::runtime_error(fmt::format("{} {}", path, complaint));
}

std::ifstream openToRead(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), path, "cannot be read");
  return file;
}

/// One warp's file, in either of MacSim's formats.
class MacsimWarp {
 public:
  MacsimWarp(std::string path, const MacsimLayout& layout)
      : path_(std::move(path)), layout_(layout), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
    require(file_ != nullptr, path_, "cannot be read");
  }

  /// As in MacSim, the file's last record does not count.
  void read(const Visit& visit) {
    require(fetch(), path_, "is empty");
    for (ReadRecord record; decode(record);) visit(record);
    require(opcode() == "EXIT", path_, "does not end with an exit");
  }

 private:
  bool fetch(char* to, size_t size) {
    const int got = gzread(file_.get(), to, static_cast<unsigned>(size));
    int error = Z_OK;
    gzerror(file_.get(), &error);
    require(error == Z_OK && (got == 0 || got == static_cast<int>(size)), path_, "is damaged or cut short");
    return got != 0;
  }
  bool fetch() { return fetch(bytes_.data(), layout_.recordBytes); }

  template <class T>
  T field(size_t offset) const {
    T value{};
    std::memcpy(&value, &bytes_[offset], sizeof value);
    return value;
  }

  std::string_view opcode() const {
    const auto& names = &layout_ == &kNvbit ? nvbitNames() : newptxNames();
    require(field<uint8_t>(0) < names.size() && field<uint8_t>(4) <= 4 && field<uint8_t>(5) <= 4, path_,
            "has a malformed record");
    return names[field<uint8_t>(0)];
  }

  /// Takes the record in hand with all that belongs to it, and fetches the next. False if there is none.
  bool decode(ReadRecord& record) {
    record = {field<uint64_t>(layout_.pc),
              field<Mask>(layout_.lanes),
              std::string(opcode()),
              {},
              {},
              field<uint8_t>(layout_.size),
              {}};
    for (size_t n = 0; n < field<uint8_t>(4); ++n) record.sources.push_back(field<uint16_t>(6 + 2 * n));
    for (size_t n = 0; n < field<uint8_t>(5); ++n)
      record.destinations.push_back(field<uint16_t>(layout_.destinations + 2 * n));
    if (record.size == 0) return fetch();
    std::array<uint64_t, 1 + kNewptxAddressBytes / 8> addresses{field<uint64_t>(layout_.address)};
    if (&layout_ == &kNewptx) {
      require(fetch(reinterpret_cast<char*>(&addresses[1]), kNewptxAddressBytes), path_, "is cut short");
      for (const unsigned lane : LanesOf{record.lanes}) record.addresses.push_back(addresses[lane]);
      return fetch();
    }
    bool hasMore = fetch();
    for (; hasMore && field<uint8_t>(1) != 0 && opcode() == record.opcode; hasMore = fetch())
      record.addresses.push_back(field<uint64_t>(layout_.address));
    if (record.addresses.empty()) record.addresses.push_back(addresses[0]);
    return hasMore;
  }

  std::string path_;
  const MacsimLayout& layout_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::array<char, kNewptx.recordBytes> bytes_{};
};

uint64_t readMacsim(const std::string& path, const MacsimLayout& layout, std::optional<WarpChoice> choice,
                    const Visit& visit) {
  const std::string stem = path.substr(0, path.rfind('.'));
  std::ifstream index = openToRead(path);
  std::ifstream info = openToRead(stem + "_info.txt");
  std::string name;
  uint64_t ignored = 0;
  uint64_t warps = 0;
  uint64_t blocks = 0;
  require(index >> name >> ignored >> ignored >> warps && name == layout.name, path, "has a malformed header");
  for (uint64_t id = 0, twin = 0, length = 0; warps-- != 0;) {
    require(index >> id >> ignored && info >> twin >> length && id == twin, path,
            "and its _info file list other warps");
    if (id % (1 << 16) == 0) ++blocks;
    if (choice && id != (choice->block << 16 | choice->warp)) continue;
    const std::string warpPath = fmt::format("{}_{}.raw", stem, id);
    MacsimWarp(warpPath, layout).read([&](const ReadRecord& record) {
      --length;
      visit(record);
    });
    require(length == 0, warpPath, "has not the length that the _info file gives");
  }
  return blocks;
}

void forEachXzLine(const std::string& path, const std::function<void(std::string_view)>& visit) {
  constexpr size_t kPiece = 1 << 16;
  constexpr uint64_t kMostMemory = 256 << 20;
  std::ifstream file = openToRead(path);
  lzma_stream stream{};
  const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> owner(&stream, lzma_end);
  lzma_ret status = lzma_stream_decoder(&stream, kMostMemory, LZMA_CONCATENATED);
  std::string input(kPiece, 0);
  std::string text;
  while (status == LZMA_OK && text.size() < kPiece) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<const uint8_t*>(input.data());
      stream.avail_in = static_cast<size_t>(file.read(input.data(), kPiece).gcount());
    }
    text.resize(text.size() + kPiece);
    stream.next_out = reinterpret_cast<uint8_t*>(&text[text.size() - kPiece]);
    stream.avail_out = kPiece;
    status = lzma_code(&stream, file ? LZMA_RUN : LZMA_FINISH);
    text.resize(text.size() - stream.avail_out);
    size_t begin = 0;
    for (size_t end = 0; (end = text.find('\n', begin)) != std::string::npos; begin = end + 1)
      visit(std::string_view(text).substr(begin, end - begin));
    text.erase(0, begin);
  }
  require(status == LZMA_STREAM_END && text.empty(), path, "is damaged or cut short");
}

/// The words of a line of Accel-Sim's.
struct Words {
  std::string_view next() {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    return word;
  }

  /// After `skipped` characters, such as a register's R.
  template <class T = uint64_t>
  T number(int base = 10, size_t skipped = 0) {
    const std::string_view word = next();
    T value = 0;
    const auto [end, error] = std::from_chars(word.begin() + std::min(skipped, word.size()), word.end(), value, base);
    require(error == std::errc{} && end == word.end(), path, "has a malformed line");
    return value;
  }

  void registers(std::vector<unsigned>& numbers) {
    for (uint64_t left = number(); left != 0; --left) numbers.push_back(number<unsigned>(10, 1));
  }

  const std::string& path;
  std::string_view rest;
};

ReadRecord parseInstruction(Words words, bool hasLine) {
  ReadRecord record;
  if (hasLine) words.number();
  record.pc = words.number(16);
  record.lanes = words.number<Mask>(16);
  words.registers(record.destinations);
  record.opcode = words.next();
  words.registers(record.sources);
  record.size = words.number<unsigned>();
  if (record.size != 0) {
    const bool isStrided = words.number() == 1;
    record.addresses.push_back(words.number(16, 2));
    const int64_t stride = isStrided ? words.number<int64_t>() : 0;
    while (record.addresses.size() < emulator::countLanes(record.lanes))
      record.addresses.push_back(record.addresses.back() +
                                 static_cast<uint64_t>(isStrided ? stride : words.number<int64_t>()));
  }
  words.number();
  return record;
}

uint64_t readAccelSim(const std::string& path, std::optional<WarpChoice> choice, const Visit& visit) {
  bool hasLines = false;
  uint64_t blocks = 0;
  uint64_t warp = 0;
  uint64_t left = 0;
  forEachXzLine(path, [&](std::string_view line) {
    const auto value = [&] { return Words{path, line.substr(line.rfind(' ') + 1)}.number(); };
    if (left != 0) {
      --left;
      if (!choice || (choice->block == blocks && choice->warp == warp)) visit(parseInstruction({path, line}, hasLines));
    } else if (line.starts_with("-enable lineinfo")) {
      hasLines = value() != 0;
    } else if (line.starts_with("warp =")) {
      warp = value();
    } else if (line.starts_with("insts =")) {
      left = value();
    } else if (line == "#END_TB") {
      ++blocks;
    }
  });
  require(left == 0, path, "is cut short");
  return blocks;
}

}  // namespace

uint64_t readLaunch(const std::string& folder, const Manifest& manifest, const TracedLaunch& launch,
                    std::optional<WarpChoice> choice, const Visit& visit) {
  const std::string path = folder + '/' + launch.path;
  if (manifest.format == "accelsim") return readAccelSim(path, choice, visit);
  require(manifest.format == "macsim" || manifest.format == "macsim-nvbit", path,
          "is in a format that this release lacks");
  return readMacsim(path, manifest.format == "macsim" ? kNewptx : kNvbit, choice, visit);
}

std::vector<std::string> findDamage(const std::string& folder, const Manifest& manifest) {
  std::vector<std::string> damage;
  const std::string listPath = folder + (manifest.format == "accelsim" ? "/kernelslist.g" : "/kernel_config.txt");
  std::ifstream list(listPath);
  std::vector<std::string> listed;
  std::vector<std::string> expected;
  for (std::string line; std::getline(list, line);) {
    if (const size_t start = line.find(kLaunchPrefix); start != std::string::npos) listed.push_back(line.substr(start));
  }
  for (const TracedLaunch& launch : manifest.launches) {
    expected.push_back(launch.path);
    try {
      Totals found;
      found.blocks = readLaunch(folder, manifest, launch, {},
                                [&](const ReadRecord& record) { found += {0, 1, emulator::countLanes(record.lanes)}; });
      require(found == launch.totals, folder + '/' + launch.path,
              fmt::format("has {} blocks, {} instructions and {} of threads; the manifest says {}, {} and {}",
                          found.blocks, found.instructions, found.threadInstructions, launch.totals.blocks,
                          launch.totals.instructions, launch.totals.threadInstructions));
    } catch (const std::exception& error) {
      damage.emplace_back(error.what());
    }
  }
  if (listed != expected) damage.push_back(listPath + " does not list the manifest's launches");
  return damage;
}

}  // namespace cudaemu::analysis::traces
