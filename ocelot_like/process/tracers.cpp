#include "ocelot_like/process/tracers.h"

#include <fmt/core.h>

#include <sstream>

#include "analysis/traces/tracer.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"

namespace cudaemu::process {
namespace {

namespace traces = analysis::traces;

constexpr size_t kLargestFile = 16 << 20;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Calls `take(kernel, line)` for each line of the file that the variable names. It reads on, and says if that worked.
template <class Take>
void readKernelLines(const char* name, std::string_view form, Take take) {
  const std::string path = variable(name);
  if (path.empty()) return;
  std::string text = config::readFile(path, kLargestFile);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::istringstream lines(text);
  unsigned number = 1;
  for (std::string line, kernel; std::getline(lines, line); ++number) {
    std::istringstream words(line);
    if (words >> kernel && !take(kernel, words))
      throw config::Error(fmt::format("{}:{}: a line of {} must be {}", path, number, name, form));
  }
}

void applyOcelotsFiles(traces::TracerOptions& options) {
  readKernelLines("KERNEL_INFO_PATH", "KERNEL REGISTERS SHARED_BYTES",
                  [&](const std::string& kernel, std::istream& rest) {
                    traces::Resources& resources = options.resources[kernel];
                    return !(rest >> resources.registers >> resources.sharedBytes).fail();
                  });
  readKernelLines("TRACEGEN_INFO_PATH", "all, none, or KERNEL LAUNCHES",
                  [&](const std::string& kernel, std::istream& rest) {
                    if (kernel != "all" && !options.quotas) options.quotas.emplace();
                    return kernel == "all" || kernel == "none" || !(rest >> (*options.quotas)[kernel]).fail();
                  });
}

std::unique_ptr<traces::Format> makeFormat(std::string_view name, const config::TraceSettings& settings) {
  if (name == "accelsim") return traces::makeAccelSimFormat(settings.lineInfo);
  const std::string stem = variable("TRACE_NAME");
  if (stem.find_first_of("/. \t\n") != std::string::npos)
    throw config::Error("TRACE_NAME must hold no slash, dot or space, or MacSim cannot find its files");
  return traces::makeMacsimFormat(name == "macsim" ? traces::kNewptx : traces::kNvbit, stem.empty() ? "Trace" : stem);
}

std::vector<std::string> commandLine() {
  std::istringstream text(config::readFile("/proc/self/cmdline"));
  std::vector<std::string> words;
  for (std::string word; std::getline(text, word, '\0');) words.push_back(word);
  return words;
}

}  // namespace

std::vector<std::unique_ptr<emulator::Tool>> makeTracers(const config::Configuration& configuration,
                                                         const std::atomic<bool>& isOn,
                                                         analysis::Collector& collector) {
  std::vector<std::unique_ptr<emulator::Tool>> tracers;
  for (const auto& [name, field] : run::kTraceFormats) {
    const config::TraceSettings& settings = configuration.*field;
    if (!settings.enabled) continue;
    traces::TracerOptions options{.folder = settings.folder,
                                  .command = commandLine(),
                                  .kernels = settings.kernels,
                                  .firstLaunch = static_cast<uint64_t>(settings.firstLaunch),
                                  .lastLaunch = static_cast<uint64_t>(settings.lastLaunch),
                                  .maxBlocks = static_cast<uint64_t>(settings.maxBlocks),
                                  .maxInstructions = static_cast<uint64_t>(settings.maxInstructions),
                                  .say = run::say};
    applyOcelotsFiles(options);
    tracers.push_back(traces::makeTracer(makeFormat(name, settings), std::move(options), isOn, collector));
  }
  return tracers;
}

}  // namespace cudaemu::process
