#include "ocelot_like/device/shared_file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "emulator/host/pages.h"

namespace cudaemu::device {
namespace {

void requireOfHost(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot share memory between processes");
}

}  // namespace

SharedFile::~SharedFile() {
  if (*this) close(descriptor_);
}

SharedFile SharedFile::make(uint64_t size) {
  SharedFile file(memfd_create("cudaemu", MFD_CLOEXEC));
  requireOfHost(file && ftruncate(file.get(), static_cast<off_t>(size)) == 0);
  return file;
}

uint64_t SharedFile::size() const {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 ? static_cast<uint64_t>(status.st_size) : 0;
}

void SharedFile::write(uint64_t offset, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    requireOfHost(count > 0);
    done += static_cast<size_t>(count);
  }
}

std::shared_ptr<std::byte> SharedFile::map(uint64_t offset, uint64_t size) const {
  const uint64_t skipped = offset % emulator::kPageSize;
  void* pages = mmap(nullptr, skipped + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_,
                     static_cast<off_t>(offset - skipped));
  requireOfHost(pages != MAP_FAILED);
  return {static_cast<std::byte*>(pages) + skipped, [=](std::byte* /*bytes*/) { munmap(pages, skipped + size); }};
}

}  // namespace cudaemu::device
