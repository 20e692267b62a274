// `cudaemu trace`: checks a trace folder and prints its summary, or one warp's records.

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "analysis/findings/text.h"
#include "analysis/traces/reader.h"
#include "ocelot_like/launcher/commands.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::launcher {
namespace {

namespace fs = std::filesystem;
namespace traces = analysis::traces;
using analysis::counted;
using traces::Manifest;

constexpr int kDamagedStatus = 1;

void printLine(const std::string& text) { fmt::print("{}\n", analysis::printable(text)); }

std::string toText(emulator::Dim3 size) { return analysis::toText({size.x, size.y, size.z}); }

Manifest readManifest(const fs::path& folder) {
  const std::string path = folder / traces::kManifestFile;
  if (!fs::is_regular_file(path)) throw config::Error(fmt::format("there is no trace in {}", folder.string()));
  try {
    return Manifest::read(folder);
  } catch (const std::exception& error) {
    throw config::Error(fmt::format("cannot read {}: {}", path, error.what()));
  }
}

/// Returns whether the folder is sound.
bool summarise(const fs::path& folder) {
  const Manifest manifest = readManifest(folder);
  printLine(fmt::format("{}: {} trace of {}", folder.string(), manifest.format, fmt::join(manifest.command, " ")));
  traces::Totals all;
  for (const auto& [shape, kernel, path, totals, cut] : manifest.launches) {
    printLine(fmt::format("  launch {}: {}, grid {}, block {}: {}, {}{}", shape.number, kernel, toText(shape.grid),
                          toText(shape.block), counted(totals.blocks, "block"),
                          counted(totals.instructions, "warp instruction"), cut.empty() ? "" : "; cut by " + cut));
    all += totals;
  }
  for (const auto& [kernel, count] : manifest.skippedLaunches)
    printLine(fmt::format("  not traced: {} of {}()", counted(count, "launch", "launches"), kernel));
  for (const auto& [name, count] : manifest.libraryCalls)
    printLine(fmt::format("  not traced: {} of {}, which runs as host code", counted(count, "call"), name));
  if (!manifest.failure.empty()) printLine("  the trace is cut; " + manifest.failure);
  if (!manifest.isFinished) printLine("  the program did not reach its exit; these are the launches that had finished");
  const std::vector<std::string> damage = traces::findDamage(folder, manifest);
  for (const std::string& fault : damage) printLine("  damaged: " + fault);
  printLine(fmt::format("  {}, {}, {}; {}", counted(manifest.launches.size(), "launch", "launches"),
                        counted(all.instructions, "warp instruction"),
                        counted(all.threadInstructions, "thread instruction"),
                        damage.empty() ? "the files agree with the manifest" : "the trace is damaged"));
  return damage.empty();
}

int summariseAll(const fs::path& folder) {
  std::vector<std::string> folders;
  std::error_code ignored;
  for (const fs::path& each : fs::directory_iterator(folder, ignored)) {
    if (fs::is_regular_file(each / traces::kManifestFile, ignored)) folders.push_back(each);
  }
  std::ranges::sort(folders, {}, [](const std::string& name) { return std::pair(name.size(), name); });
  if (folders.empty() || fs::exists(folder / traces::kManifestFile)) folders.insert(folders.begin(), folder);
  return std::ranges::count(folders, false, summarise) == 0 ? 0 : kDamagedStatus;
}

void printWarp(const fs::path& folder, uint64_t number, traces::WarpChoice choice) {
  const Manifest manifest = readManifest(folder);
  const auto launch = std::ranges::find_if(
      manifest.launches, [&](const traces::TracedLaunch& each) { return number == 0 || each.shape.number == number; });
  if (launch == manifest.launches.end()) throw config::Error(fmt::format("{} has no such launch", folder.string()));
  const uint64_t warps = (launch->shape.block.volume() + emulator::kWarpSize - 1) / emulator::kWarpSize;
  if (choice.block >= launch->totals.blocks || choice.warp >= warps) {
    throw config::Error(fmt::format("launch {} has {} of {}, counted from 0", launch->shape.number,
                                    counted(launch->totals.blocks, "block"), counted(warps, "warp")));
  }
  traces::readLaunch(folder, manifest, *launch, choice, [](const traces::ReadRecord& record) {
    std::string line = fmt::format("{:06x} {:08x} {}", record.pc, record.lanes, record.opcode);
    for (const unsigned id : record.destinations) line += fmt::format(" R{} <-", id);
    for (const unsigned id : record.sources) line += fmt::format(" R{}", id);
    if (record.size != 0)
      line += fmt::format("  {} at {:#x}", counted(record.size, "byte"), fmt::join(record.addresses, " "));
    printLine(line);
  });
}

}  // namespace

int showTrace(const Arguments& arguments) {
  const config::Error usage("usage: cudaemu trace DIR [--launch N] [--block N] [--warp N]");
  std::map<std::string, uint64_t> chosen;
  Arguments folders;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (!word->starts_with("--")) {
      folders.push_back(*word);
      continue;
    }
    if ((*word != "--launch" && *word != "--block" && *word != "--warp") || word + 1 == arguments.end()) throw usage;
    uint64_t& value = chosen[*word];
    const std::string_view text = *++word;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc{} || end != text.end()) throw usage;
  }
  if (folders.size() != 1) throw usage;
  if (chosen.empty()) return summariseAll(folders[0]);
  printWarp(folders[0], chosen["--launch"], {chosen["--block"], chosen["--warp"]});
  return 0;
}

}  // namespace cudaemu::launcher
