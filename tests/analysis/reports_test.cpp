// What the launcher's tests cannot reach cheaply: limits, and the machine's own files.

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "analysis/findings/collector.h"
#include "analysis/findings/text.h"
#include "ocelot_like/run/cores.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

using analysis::Finding;
using analysis::kMostFindings;

Finding findingAt(const char* kind, uint32_t line) {
  return {.kind = kind, .sites = {{"read", "reads", {{"f", "a.cu", line}}}}};
}

TEST_CASE("past the limit on findings the run is incomplete, and a test still fails") {
  analysis::Collector collector;
  for (uint32_t line = 0; line < kMostFindings; ++line) collector.add(findingAt("leak", line));
  CHECK(collector.report().incomplete.empty());
  collector.takeRecentFailures();
  for (const uint32_t line : {0, 5000, 5001}) collector.add(findingAt("leak", line));
  const analysis::Report report = collector.report();
  CHECK(report.findings.size() == kMostFindings);
  CHECK(report.findings[0].count == 2);
  CHECK(report.incomplete.size() == 1);
  CHECK(collector.takeRecentFailures().findings.size() == 3);
}

TEST_CASE("a suppressed race takes its consequence with it") {
  analysis::Collector collector({}, {.suppressions = {{.kind = "shared-race"}}});
  collector.add(findingAt("shared-race", 1));
  collector.add(findingAt("uninitialized-read", 1));
  CHECK(collector.report().findings.empty());
  collector.add(findingAt("uninitialized-read", 2));
  CHECK(collector.report().findings.size() == 1);
}

TEST_CASE("the digest is CRC-64/XZ") { CHECK(analysis::digest("123456789") == "995dc9bbdf1939fa"); }

TEST_CASE("text is cut between characters, and bad bytes are shown") {
  CHECK(analysis::clipped("aé", 2) == "a...");
  CHECK(analysis::printable("é\xe9 \xc2\x9b") == "é\\xe9 \\xc2\\x9b");
}

std::optional<unsigned> coresWith(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::temp_directory_path() / fmt::format("cudaemu-cgroups-{}", getpid());
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
  const std::optional<unsigned> cores = run::cgroupCores(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST_CASE("the tightest cgroup limit is found") {
  CHECK(!coresWith({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}));
  CHECK(coresWith({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "50000 100000\n"}}) == 1U);
  CHECK(coresWith({{"proc/self/cgroup", "0::/ci/job\n"},
                   {"sys/fs/cgroup/ci/cpu.max", "250000 100000\n"},
                   {"sys/fs/cgroup/ci/job/cpu.max", "800000 100000\n"}}) == 3U);
  CHECK(coresWith({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == 2U);
  CHECK(!coresWith({{"proc/self/cgroup", "1:cpu:/\n"}, {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"}}));
}

}  // namespace
}  // namespace cudaemu::tests
