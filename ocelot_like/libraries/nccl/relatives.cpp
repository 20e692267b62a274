#include "ocelot_like/libraries/nccl/relatives.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

namespace cudaemu::nccl {
namespace {

namespace fs = std::filesystem;

/// Some fields of the file `stat`, as proc(5) describes it.
struct Stat {
  /// Nothing if the process or thread has gone.
  static std::optional<Stat> in(const fs::path& folder) {
    std::string line;
    std::getline(std::ifstream(folder / "stat"), line);
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    Stat stat{};
    fields >> stat.state >> stat.parent;
    for (int64_t field = 5, value = 0; field <= 15 && fields >> value; ++field)
      stat.ticks += field >= 14 ? static_cast<uint64_t>(value) : 0;
    return fields ? std::optional(stat) : std::nullopt;
  }

  char state;
  pid_t parent;
  uint64_t ticks;
};

/// The numbered ones. They may go meanwhile.
std::vector<fs::path> foldersIn(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); next != fs::directory_iterator(); next.increment(error)) {
    if (std::isdigit(next->path().filename().string()[0]) != 0) found.push_back(next->path());
  }
  return found;
}

}  // namespace

std::vector<Relative> relativesOf(const std::set<pid_t>& processes) {
  std::map<pid_t, Stat> all;
  std::set<pid_t> parents;
  for (const fs::path& folder : foldersIn("/proc")) {
    const pid_t process = std::stoi(folder.filename());
    const std::optional<Stat> stat = Stat::in(folder);
    if (stat) all[process] = *stat;
    if (stat && processes.contains(process)) parents.insert(stat->parent);
  }
  std::vector<Relative> relatives;
  for (const auto& [process, stat] : all) {
    pid_t ancestor = process;
    while (!parents.contains(ancestor) && all.contains(ancestor)) ancestor = all[ancestor].parent;
    if (parents.contains(ancestor)) relatives.push_back({process, stat.ticks});
  }
  return relatives;
}

bool willGoOn(pid_t process) {
  return std::ranges::any_of(foldersIn(fmt::format("/proc/{}/task", process)), [](const fs::path& thread) {
    const char state = Stat::in(thread).value_or(Stat{}).state;
    std::string place;  // Where in the kernel it sleeps. That is empty if Linux does not say.
    std::ifstream(thread / "wchan") >> place;
    return state == 'S' ? place.empty() || place.ends_with("nanosleep") : state == 'D' || state == 'T' || state == 't';
  });
}

}  // namespace cudaemu::nccl
