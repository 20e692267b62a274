#include "ocelot_like/model/last_resort.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>

#include "ocelot_like/config/roster.h"
#include "ocelot_like/model/process.h"
#include "ocelot_like/model/reporter.h"

namespace cudaemu::model {
namespace {

constexpr size_t kReserveBytes = 8 << 20;
constinit std::atomic<void*> reserve = nullptr;

const char* causeOf(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
  return "the host is out of memory; raise ulimit -v, or lower --threads, --checks or executive.memoryMegabytes";
}

int incompleteStatus() { return static_cast<int>(configuration().incompleteExitCode); }

}  // namespace

void keepMemoryInReserve() {
  void* pages = mmap(nullptr, kReserveBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages != MAP_FAILED) reserve = pages;
}

void noteFailure(const char* call, const std::exception& error) try {
  if (void* pages = reserve.exchange(nullptr)) munmap(pages, kReserveBytes);
  collector().addIncomplete(fmt::format("{} failed: {}", call, causeOf(error)));
} catch (const std::exception&) {
  exitUnreported(error, incompleteStatus());
}

void abandonDeviceWork(const std::exception& error, Reporter& reporter) try {
  static constinit std::mutex first;
  first.lock();  // Other workers that fail wait here for the end.
  noteFailure("work on the device", error);
  const int status = reporter.conclude(0);
  std::fflush(stdout);
  endProcess(status != 0 ? status : incompleteStatus());
} catch (const std::exception&) {
  exitUnreported(error, incompleteStatus());
}

void exitUnreported(const std::exception& error, int status) {
  config::Roster::declare(config::Roster::Standing::Failing);
  std::fprintf(stderr, "cudaemu: incomplete: %s\n", causeOf(error));
  std::fflush(stdout);
  endProcess(status);
}

void endProcess(int status) {
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace cudaemu::model
