#include "analysis/profile/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "analysis/reports/sources.h"

namespace cudaemu::analysis {
namespace {

// The JSON report has the rest.
constexpr size_t kLeadingLines = 5;
constexpr size_t kMostKernels = 10;
constexpr size_t kMostLinesOfKernel = 12;

struct RankedLine {
  const KernelProfile* kernel;
  const SourceLine* place;
  const Counts* counts;
};

double ratio(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::string nameOf(const SourceLine& place) {
  return place.file.empty() ? fmt::format("PTX line {}", place.line) : placeOf(StackFrame{{}, place.file, place.line});
}

std::string describe(const Counts& counts) {
  std::string text = fmt::format("{} with {:.1f} lanes active", counted(counts.instructions, "instruction"),
                                 ratio(counts.lanes, counts.instructions));
  if (counts.divergentBranches != 0)
    text += fmt::format("; {} of {} diverge", counts.divergentBranches, counted(counts.branches, "branch", "branches"));
  if (counts.globalRequests != 0) {
    text += fmt::format("; {} of {:.1f} sectors", counted(counts.globalRequests, "global request"),
                        ratio(counts.globalSectors, counts.globalRequests));
  }
  if (counts.sharedRequests != 0) {
    text += fmt::format("; {} with {}", counted(counts.sharedRequests, "shared request"),
                        counted(counts.bankConflicts, "bank conflict"));
  }
  if (counts.atomics != 0) text += "; " + counted(counts.atomics, "atomic");
  if (counts.barriers != 0) text += "; " + counted(counts.barriers, "barrier");
  return text;
}

std::string mixOf(const Counts& counts) {
  std::vector<std::pair<std::string, uint64_t>> classes(counts.mix.begin(), counts.mix.end());
  std::ranges::stable_sort(classes, std::greater{}, [](const auto& each) { return each.second; });
  std::string text;
  for (const auto& [name, count] : classes)
    text += fmt::format("{}{} {:.1f}%", text.empty() ? "" : ", ", name, 100 * ratio(count, counts.instructions));
  return text;
}

void addKernel(std::vector<std::string>& out, const KernelProfile& kernel, std::vector<RankedLine> lines) {
  const Counts total = kernel.total();
  out.push_back(fmt::format("  {}(): {}, {}", withShortNames(kernel.function),
                            counted(kernel.launchCount(), "launch", "launches"), counted(kernel.blocks, "block")));
  out.push_back("    " + describe(total));
  out.push_back("    mix: " + mixOf(total));
  const Occupancy& usual =
      std::ranges::max_element(kernel.launches, {}, [](const auto& each) { return each.second; })->first;
  out.push_back(fmt::format("    occupancy: {} of {} warps, with {} and {} of shared memory{}", usual.residentWarps,
                            usual.warpLimit, counted(usual.threadsPerBlock, "thread"),
                            counted(usual.sharedBytes, "byte"),
                            kernel.launches.size() > 1 ? ", in the commonest launch" : ""));
  std::erase_if(lines, [&](const RankedLine& line) { return line.kernel != &kernel; });
  const size_t omitted = lines.size() - std::min(lines.size(), kMostLinesOfKernel);
  lines.resize(lines.size() - omitted);
  std::ranges::sort(lines, {}, [](const RankedLine& line) { return *line.place; });
  size_t width = 4;
  for (const RankedLine& line : lines) width = std::max(width, nameOf(*line.place).size());
  constexpr std::string_view kRow = "    {:{}} {:>13} {:>6} {:>10} {:>12} {:>10} {:>10} {:>9}";
  out.push_back(fmt::format(kRow, "line", width, "instructions", "lanes", "divergent", "sectors/req", "conflicts",
                            "atomics", "barriers"));
  for (const auto& [owner, place, counts] : lines) {
    out.push_back(fmt::format(
        kRow, nameOf(*place), width, counts->instructions,
        fmt::format("{:.1f}", ratio(counts->lanes, counts->instructions)), counts->divergentBranches,
        counts->globalRequests == 0 ? "-" : fmt::format("{:.1f}", ratio(counts->globalSectors, counts->globalRequests)),
        counts->bankConflicts, counts->atomics, counts->barriers));
  }
  if (omitted != 0) out.push_back("    and " + counted(omitted, "cheaper line"));
}

}  // namespace

std::string profileText(const std::map<std::string, KernelProfile>& profile) {
  if (profile.empty()) return "cudaemu: there is no profile, as no launch was profiled\n";
  std::vector<RankedLine> lines;
  std::vector<std::pair<uint64_t, const KernelProfile*>> kernels;
  uint64_t cost = 0;
  for (const auto& [signature, kernel] : profile) {
    for (const auto& [place, counts] : kernel.lines) lines.push_back({&kernel, &place, &counts});
    cost += kernels.emplace_back(kernel.total().cost(), &kernel).first;
  }
  std::ranges::stable_sort(lines, std::greater{}, [](const RankedLine& line) { return line.counts->cost(); });
  std::ranges::stable_sort(kernels, std::greater{}, [](const auto& each) { return each.first; });

  std::vector<std::string> out{
      "cudaemu: profile. The lines that cost most, by PTX warp instructions + sectors + bank conflicts (not by time):"};
  for (size_t n = 0; n < std::min(lines.size(), kLeadingLines); ++n) {
    const auto [kernel, place, counts] = lines[n];
    out.push_back(fmt::format("  {:5.1f}%  {} in {}()    {}", 100 * ratio(counts->cost(), cost), nameOf(*place),
                              kernel->function, sourceLine({{}, place->file, place->line})));
    out.push_back("          " + describe(*counts));
  }
  for (size_t n = 0; n < std::min(kernels.size(), kMostKernels); ++n) addKernel(out, *kernels[n].second, lines);
  if (kernels.size() > kMostKernels) out.push_back("  and " + counted(kernels.size() - kMostKernels, "cheaper kernel"));
  if (std::ranges::any_of(lines, [](const RankedLine& line) { return line.place->file.empty(); }))
    out.emplace_back("  Build with -lineinfo to see source lines here.");
  std::string text;
  for (const std::string& line : out) text += printable(line) + '\n';
  return text;
}

}  // namespace cudaemu::analysis
