#include "ocelot_like/process/current_test.h"

#include <fmt/core.h>

#include <cstdio>
#include <fstream>
#include <iterator>

#include "analysis/findings/collector.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/this_process.h"

namespace cudaemu::process {
namespace {

/// Empty without a launcher.
std::string failuresFile(const std::string& test) {
  const char* folder = run::runVariable(run::kRunFolderVariable);
  return folder == nullptr || test.empty() ? "" : fmt::format("{}/{}.failures", folder, analysis::digest(test));
}

}  // namespace

std::string CurrentTest::name() const {
  const std::scoped_lock lock(mutex_);
  return name_;
}

void CurrentTest::begin(std::string name) {
  const std::scoped_lock lock(mutex_);
  name_ = std::move(name);
}

std::string CurrentTest::end() {
  const std::string path = failuresFile(name());
  begin({});
  std::ifstream file(path);
  if (!file) return {};
  std::remove(path.c_str());
  return {std::istreambuf_iterator(file), {}};
}

analysis::Producer CurrentTest::producer() const {
  analysis::Producer process = run::thisProcess();
  if (std::string test = name(); !test.empty()) process.test = std::move(test);
  return process;
}

void CurrentTest::failParentsTest(std::string_view text) const {
  const std::string& test = run::thisProcess().test;
  if (const std::string path = failuresFile(test); !path.empty() && test != name())
    std::ofstream(path, std::ios::app) << text;
}

}  // namespace cudaemu::process
