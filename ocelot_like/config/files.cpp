#include "ocelot_like/config/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

#include "ocelot_like/config/configuration.h"

namespace cudaemu::config {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

[[noreturn]] void fail(std::string_view verb, const std::string& path) {
  throw Error(fmt::format("cannot {} {}: {}", verb, path, std::strerror(errno)));
}

}  // namespace

std::string readFile(const std::string& path, size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) fail("read", path);
  std::string contents;
  std::array<char, 1 << 14> buffer{};
  while (const size_t size = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    if (contents.append(buffer.data(), size).size() > limit)
      throw Error(fmt::format("cannot read {}: it is larger than {} MB", path, limit >> 20));
  }
  if (std::ferror(file.get()) != 0) fail("read", path);
  return contents;
}

void writeFile(const std::string& path, std::string_view contents) {
  const std::string partial = fmt::format("{}.{}.partial", path, getpid());
  const File file(std::fopen(partial.c_str(), "wbe"), std::fclose);
  if (!file) fail("write", path);
  if (std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() || std::fflush(file.get()) != 0 ||
      std::rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    std::remove(partial.c_str());
    errno = cause;
    fail("write", path);
  }
}

}  // namespace cudaemu::config
