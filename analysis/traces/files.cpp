#include "analysis/traces/files.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <lzma.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <vector>

#include "emulator/tool/host.h"

namespace cudaemu::analysis::traces {
namespace {

/// Its tables are allocated once, for all the streams that a thread makes.
struct XzEncoder {
  XzEncoder() {
    // The quickest settings. A trace repeats itself with the period of a loop or of a warp.
    lzma_lzma_preset(&options, 0);
    options.nice_len = 273;
    options.depth = 1;
  }
  XzEncoder(const XzEncoder&) = delete;
  XzEncoder& operator=(const XzEncoder&) = delete;
  ~XzEncoder() { lzma_end(&stream); }

  lzma_options_lzma options{};
  lzma_stream stream{};
};

struct Compressors {
  uint8_t* roomFor(size_t size) {
    if (output.size() < size) output.resize(size);
    return output.data();
  }

  isal_zstream gzip{};
  alignas(64) std::array<uint8_t, ISAL_DEF_LVL1_DEFAULT> gzipTables{};
  XzEncoder xz;
  std::vector<uint8_t> output;
};

[[noreturn]] void failToCompress() {
  throw std::system_error(std::make_error_code(std::errc::not_enough_memory), "cannot compress");
}

}  // namespace

File::File(std::string path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail();
}

File::~File() { close(descriptor_); }

void File::fail() const { throw std::system_error(errno, std::generic_category(), "cannot write " + path_); }

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) fail();
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void File::replaceEnd(uint64_t offset, std::string_view bytes) const {
  if (lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) fail();
  write(bytes);
  const uint64_t end = offset + bytes.size();
  if (size() > end && ftruncate(descriptor_, static_cast<off_t>(end)) != 0) fail();
}

void File::reserve(uint64_t size) const {
  const bool isRefused = fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) != 0;
  if (isRefused && (errno == ENOSPC || errno == EDQUOT)) fail();
}

void File::copy(const File& from, uint64_t offset, uint64_t size) const {
  constexpr uint64_t kPiece = 1 << 18;
  std::string piece(std::min(size, kPiece), 0);
  while (size != 0) {
    const ssize_t got = pread(from.descriptor_, piece.data(), std::min(size, kPiece), static_cast<off_t>(offset));
    if (got == 0) errno = EIO;
    if (got <= 0) from.fail();
    write({piece.data(), static_cast<size_t>(got)});
    offset += static_cast<uint64_t>(got);
    size -= static_cast<uint64_t>(got);
  }
}

uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail();
  return static_cast<uint64_t>(status.st_size);
}

void appendToFile(std::string path, std::string_view bytes) {
  File(std::move(path), O_WRONLY | O_CREAT | O_APPEND).write(bytes);
}

std::string_view gzip(std::string_view bytes) {
  Compressors& own = emulator::perThread<Compressors>();
  isal_zstream* stream = &own.gzip;
  const size_t room = bytes.size() + bytes.size() / 8 + 1024;
  uint8_t* output = own.roomFor(room);
  isal_deflate_stateless_init(stream);
  stream->level = 1;
  stream->level_buf = own.gzipTables.data();
  stream->level_buf_size = static_cast<uint32_t>(own.gzipTables.size());
  stream->gzip_flag = IGZIP_GZIP;
  stream->end_of_stream = 1;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
  stream->avail_in = static_cast<uint32_t>(bytes.size());
  stream->next_out = output;
  stream->avail_out = static_cast<uint32_t>(room);
  if (isal_deflate_stateless(stream) != COMP_OK) failToCompress();
  return {reinterpret_cast<const char*>(output), stream->total_out};
}

std::string_view xz(std::string_view bytes) {
  Compressors& own = emulator::perThread<Compressors>();
  lzma_stream& stream = own.xz.stream;
  const std::array<lzma_filter, 2> filters{{{LZMA_FILTER_LZMA2, &own.xz.options}, {LZMA_VLI_UNKNOWN, nullptr}}};
  if (lzma_stream_encoder(&stream, filters.data(), LZMA_CHECK_CRC32) != LZMA_OK) failToCompress();
  stream.avail_out = 2 * lzma_stream_buffer_bound(bytes.size());
  uint8_t* output = stream.next_out = own.roomFor(stream.avail_out);
  stream.next_in = reinterpret_cast<const uint8_t*>(bytes.data());
  stream.avail_in = bytes.size();
  if (lzma_code(&stream, LZMA_FINISH) != LZMA_STREAM_END) failToCompress();
  return {reinterpret_cast<const char*>(output), stream.total_out};
}

}  // namespace cudaemu::analysis::traces
