#pragma once

#include <cstdint>
#include <string>

// The bytes of a trace on disk. Whatever fails here throws std::system_error, with the path.

namespace cudaemu::analysis::traces {

class File {
 public:
  /// `flags` are those of `open`.
  File(std::string path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  void write(std::string_view bytes) const;
  /// Replaces all from `offset` on.
  void replaceEnd(uint64_t offset, std::string_view bytes) const;
  /// Makes sure, where the file system can, that the file could grow to `size` on a disk that has filled meanwhile.
  void reserve(uint64_t size) const;
  /// Writes a part of another file, which must have it.
  void copy(const File& from, uint64_t offset, uint64_t size) const;
  uint64_t size() const;

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  int descriptor_;
};

void appendToFile(std::string path, std::string_view bytes);

// Both formats let whole streams follow each other in one file, so workers compress pieces independently. A result
// lasts until the thread's next call.
std::string_view gzip(std::string_view bytes);
std::string_view xz(std::string_view bytes);

}  // namespace cudaemu::analysis::traces
