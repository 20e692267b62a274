#include "ocelot_like/run/outputs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "analysis/plugins/library.h"
#include "analysis/profile/text.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/this_process.h"

namespace cudaemu::run {
namespace {

namespace fs = std::filesystem;

void makeWritableFolder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  // Only making a file shows that one can be made: permissions say nothing to root, or of a disk's state.
  std::string probe = folder + "/.cudaemu-XXXXXX";
  const int descriptor = error ? -1 : mkostemp(probe.data(), O_CLOEXEC);
  if (descriptor < 0) {
    throw config::Error(fmt::format("cannot write traces in {}: {}", folder,
                                    (error ? error : std::error_code(errno, std::generic_category())).message()));
  }
  close(descriptor);
  fs::remove(probe, error);
}

}  // namespace

std::string expandPlaceholders(std::string_view name) {
  std::string result;
  while (!name.empty()) {
    const std::string_view next = name.substr(0, 2);
    const bool isPlaceholder = next == "%p" || next == "%h" || next == "%r" || next == "%%";
    if (next == "%p") {
      result += std::to_string(getpid());
    } else if (next == "%h") {
      result += thisProcess().host;
    } else if (next == "%r") {
      result += std::to_string(thisProcess().rank.value_or(0));
    } else {
      result += name[0];
    }
    name.remove_prefix(isPlaceholder ? 2 : 1);
  }
  return result;
}

void prepareOutputs(config::Configuration& configuration) {
  std::error_code ignored;
  const fs::path here = fs::current_path(ignored);
  const char* ocelots = std::getenv("TRACE_PATH");
  std::map<std::string, unsigned> users;
  for (const auto& [name, field] : kTraceFormats) {
    config::TraceSettings& trace = configuration.*field;
    if (!trace.enabled) continue;
    if (trace.folder.empty()) trace.folder = ocelots != nullptr && *ocelots != 0 ? ocelots : "traces";
    ++users[trace.folder = here / trace.folder];
  }
  for (const auto& [name, field] : kTraceFormats) {
    config::TraceSettings& trace = configuration.*field;
    if (!trace.enabled) continue;
    if (users[trace.folder] > 1) trace.folder = fs::path(trace.folder) / name;
    makeWritableFolder(trace.folder);
  }
  for (std::string& path : configuration.reportFiles) path = here / expandPlaceholders(path);
  for (std::string& path : configuration.suppressions) path = here / path;
  if (std::string& root = configuration.sourceRoot; !root.empty())
    root = (here / root / "").lexically_normal().parent_path();
  configuration.kernelTimesFile = here / configuration.kernelTimesFile;
  try {
    for (config::PluginSettings& plugin : configuration.plugins) analysis::loadPlugin(plugin.path = here / plugin.path);
  } catch (const std::runtime_error& error) {
    throw config::Error(error.what());
  }
}

void sayMeasurements(const config::Configuration& configuration, const analysis::Report& report) {
  if (configuration.profile) std::fputs(analysis::profileText(report.measurements.profile).c_str(), stderr);
  for (const auto& format : kTraceFormats) {
    const auto isOfFormat = [&](const auto& trace) { return trace.second.format == format.first; };
    if (!(configuration.*format.second).enabled || std::ranges::any_of(report.measurements.traces, isOfFormat))
      continue;
    say(fmt::format("wrote no {} trace: {}", format.first,
                    report.launches == 0 ? "the program launched no kernel" : "none of its launches was traced"));
  }
}

}  // namespace cudaemu::run
