#include "ocelot_like/run/process_status.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

namespace cudaemu::run {
namespace {

std::string firstLineOf(pid_t process, const char* file) {
  std::ifstream text(fmt::format("/proc/{}/{}", process, file));
  std::string line;
  std::getline(text, line);
  return line;
}

}  // namespace

ProcessStatus ProcessStatus::of(pid_t process) {
  const std::string line = firstLineOf(process, "stat");
  const size_t nameStart = line.find('(') + 1;
  const size_t nameEnd = line.rfind(')');
  std::istringstream rest(line.substr(nameEnd + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(rest), {});  // From proc(5)'s third.
  if (fields.size() < 20) return {};
  return {process, std::stoi(fields[1]), std::stoi(fields[2]), std::stoll(fields[19]),
          line.substr(nameStart, nameEnd - nameStart)};
}

std::chrono::milliseconds ProcessStatus::age() const {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::milliseconds(now.tv_sec * 1000 + now.tv_nsec / 1'000'000 -
                                   startTick * 1000 / sysconf(_SC_CLK_TCK));
}

std::vector<pid_t> ProcessStatus::children() const {
  std::vector<pid_t> all;
  std::error_code error;
  for (std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", id), error), end; thread != end;
       thread.increment(error)) {
    std::ifstream list(thread->path() / "children");
    all.insert(all.end(), std::istream_iterator<pid_t>(list), {});
  }
  return all;
}

bool ProcessStatus::goesOnByItself() const {
  const std::string line = firstLineOf(id, "syscall");
  const std::string call = line.substr(0, line.find(' '));
  const bool waitsForTimer = call == std::to_string(SYS_nanosleep) || call == std::to_string(SYS_clock_nanosleep);
  return name != "sleep" && (call == "running" || waitsForTimer || !children().empty());
}

}  // namespace cudaemu::run
