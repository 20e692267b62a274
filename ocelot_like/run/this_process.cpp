#include "ocelot_like/run/this_process.h"

#include <unistd.h>

#include <charconv>
#include <climits>
#include <fstream>
#include <map>

#include "analysis/findings/text.h"
#include "ocelot_like/run/environment.h"

namespace cudaemu::run {
namespace {

constexpr size_t kLongestCommand = 200;

std::string commandLine() {
  std::ifstream words("/proc/self/cmdline");
  std::string command;
  for (std::string word; command.size() <= kLongestCommand && std::getline(words, word, '\0');)
    command += command.empty() ? word.substr(word.rfind('/') + 1) : ' ' + word;
  return analysis::clipped(command, kLongestCommand);
}

/// Not `getenv`: a test runner changes its own environment as it goes, and other threads may be doing so now.
std::map<std::string, std::string> firstEnvironment() {
  std::ifstream entries("/proc/self/environ");
  std::map<std::string, std::string> environment;
  for (std::string entry; std::getline(entries, entry, '\0');)
    environment.emplace(entry.substr(0, entry.find('=')), entry.substr(entry.find('=') + 1));
  return environment;
}

analysis::Producer describeProcess() {
  std::map<std::string, std::string> environment = firstEnvironment();
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  analysis::Producer witness{environment[kTestVariable], commandLine(), host.data()};
  if (const std::string& test = environment["PYTEST_CURRENT_TEST"]; witness.test.empty())
    witness.test = test.substr(0, test.rfind(" ("));
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const std::string& text = environment[name];
    uint32_t rank = 0;
    if (!witness.rank && std::from_chars(text.data(), text.data() + text.size(), rank).ec == std::errc{})
      witness.rank = rank;
  }
  return witness;
}

}  // namespace

const analysis::Producer& thisProcess() {
  static const auto& only = *new analysis::Producer(describeProcess());  // Findings are made during exit too.
  return only;
}

}  // namespace cudaemu::run
