#include "ocelot_like/model/reporter.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

#include "analysis/findings/json.h"
#include "analysis/findings/text.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/outcome.h"

namespace cudaemu::model {

using analysis::Report;

Reporter::Reporter(const config::Configuration& configuration)
    : configuration_(configuration),
      collector_({.onFinding =
                      [this](const Report& report, const analysis::Finding& finding) {
                        std::fputs(analysis::toText(finding).c_str(), stderr);
                        save(report);
                        if (!configuration_.haltOnFirst || !report.fails(config::leastThatFails(configuration_)))
                          return;
                        std::fflush(nullptr);
                        _exit(config::exitStatus(configuration_, report, 0));
                      },
                  .onIncomplete =
                      [this](const Report& report, const std::string& reason) {
                        std::fputs(fmt::format("cudaemu: incomplete: {}\n", analysis::printable(reason)).c_str(),
                                   stderr);
                        save(report);
                      }}) {
  if (const char* folder = std::getenv(config::kRunFolderVariable)) {
    runFile_ =
        fmt::format("{}/{:020}-{}.json", folder, std::chrono::steady_clock::now().time_since_epoch().count(), getpid());
  }
}

void Reporter::save(const Report& report) const {
  try {
    if (runFile_.empty()) return config::writeReports(configuration_, report);
    config::writeFile(runFile_, analysis::toJson(report, config::leastThatFails(configuration_)));
  } catch (const config::Error& error) {
    std::fputs(fmt::format("cudaemu: {}\n", error.what()).c_str(), stderr);
  }
}

int Reporter::conclude(int programStatus) {
  if (configuration_.requireLaunch && runFile_.empty() && collector_.report().launches == 0) {
    collector_.addIncomplete("no kernel was launched, and report.requireLaunch asks for one");
  }
  const Report report = collector_.report();
  save(report);
  return config::exitStatus(configuration_, report, programStatus);
}

}  // namespace cudaemu::model
