#include "ocelot_like/config/outcome.h"

#include "analysis/findings/json.h"
#include "analysis/findings/text.h"
#include "ocelot_like/config/files.h"

namespace cudaemu::config {

void say(std::string_view text) { std::fputs(("cudaemu: " + analysis::printable(text) + '\n').c_str(), stderr); }

analysis::Severity leastThatFails(const Configuration& configuration) {
  return configuration.failOn == "warning" ? analysis::Severity::Warning : analysis::Severity::Error;
}

int exitStatus(const Configuration& configuration, const analysis::Report& report, int programStatus) {
  if (programStatus != 0) return programStatus;
  if (configuration.errorExitCode != 0 && report.fails(leastThatFails(configuration)))
    return static_cast<int>(configuration.errorExitCode);
  return report.incomplete.empty() ? 0 : static_cast<int>(configuration.incompleteExitCode);
}

void writeReports(const Configuration& configuration, const analysis::Report& report) {
  for (const std::string& path : configuration.reportFiles) {
    if (!path.ends_with(".json")) throw Error("cannot write " + path + ": a report's name must end in .json");
    writeFile(path, analysis::toJson(report, leastThatFails(configuration)));
  }
  if (configuration.timeKernels)
    writeFile(configuration.kernelTimesFile, analysis::toJson(report.measurements.kernelTimes));
}

}  // namespace cudaemu::config
