#include "ocelot_like/process/exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <new>

#include "ocelot_like/run/process_table.h"

namespace cudaemu::process {

const char* causeOf(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
  return "the host is out of memory; raise ulimit -v, or lower --threads, --checks or executive.memoryMegabytes";
}

void exitUnreported(const std::exception& error, int status) {
  run::ProcessTable::declare(run::ProcessTable::ReportState::Failing);
  std::fprintf(stderr, "cudaemu: incomplete: %s\n", causeOf(error));
  std::fflush(stdout);
  endProcess(status);
}

void endProcess(int status) {
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace cudaemu::process
