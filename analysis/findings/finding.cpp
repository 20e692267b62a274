#include "analysis/findings/finding.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <utility>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"

#include "analysis/common/python_files.h"

namespace cudaemu::analysis {
namespace {

void addCounts(Finding& finding, const Finding& other) {
  finding.count += other.count;
  if (!finding.seed) finding.seed = other.seed;
  for (const Producer& producer : other.seenBy) {
    if (finding.seenBy.size() < kMostProducers) finding.seenBy.insert(producer);
  }
}

std::string_view mnemonicIn(std::string_view instruction) {
  if (instruction.starts_with('@')) instruction.remove_prefix(instruction.find(' ') + 1);
  return instruction.substr(0, instruction.find(' '));
}

void separate(Finding finding, std::vector<Finding>& all) {
  std::vector<Finding> variants = std::exchange(finding.variants, {});
  for (const Finding& variant : variants) finding.count -= std::min(finding.count, variant.count);
  all.push_back(std::move(finding));
  std::ranges::move(variants, std::back_inserter(all));
}

}  // namespace

std::string Finding::identity() const {
  if (isKnown()) return fmt::format("{}\n{}\n{}", kind, kernel, knownReason);
  // A device bug is the same whichever host call launched it, and a race the same whichever side came first.
  const bool onDevice = std::ranges::any_of(sites, [](const FindingSite& site) { return site.thread.has_value(); });
  // Two operations race by their own lines, whatever called them and wherever their memory came from.
  const bool isOfStreams = kind == "stream-race" || kind == "host-race";
  std::set<std::string> places;
  for (const FindingSite& site : sites) {
    if (onDevice != site.thread.has_value() || (isOfStreams && site.role != "read" && site.role != "write")) continue;
    std::string place = site.stack.empty() || site.stack[0].file.empty() ? site.instruction : "";
    for (const StackFrame& frame : site.stack) {
      place += fmt::format("{}:{};", frame.file.empty() ? frame.function : frame.file, frame.line);
      if (isOfStreams && !frame.file.empty() && !isPythonLibrary(frame.file)) break;
    }
    places.insert(std::move(place));
  }
  std::string text = fmt::format("{}\n{}\n{}", kind, static_cast<int>(severity), kernel);
  for (const std::string& place : places) text += '\n' + place;
  return text;
}

std::string Finding::faultyLines() const {
  // The line that allocates what leaks may be a helper's, and blameless.
  if (isKnown() || kind == "leak" || sites.empty()) return identity();
  std::set<std::string> lines;
  size_t accesses = 0;
  for (const FindingSite& site : sites) {
    const bool races = isRace() && (site.role == "read" || site.role == "write") && ++accesses <= 2;
    if (&site != sites.data() && !races && !(site.thread && (site.role == "wait" || site.role == "barrier"))) continue;
    const StackFrame frame = shownFrame(site);
    if (frame.file.empty() && site.thread) {
      // Unrolling copies an instruction, and nothing else tells what the copies share.
      lines.insert(fmt::format("{} {} {}", frame.function, mnemonicIn(site.instruction), memory ? memory->name : ""));
      continue;
    }
    if (frame.file.empty() || isLibraryFile(frame.file)) return identity();
    lines.insert(fmt::format("{}:{} {}", frame.file, frame.line, site.thread ? "" : site.instruction));
  }
  // One line may launch many kernels, each wrongly in its own way.
  const std::string launched = sites[0].role == "launch" ? functionName(kernel) : "";
  return fmt::format("{}\n{}\n{}\n{}", kind, static_cast<int>(severity), launched.substr(0, launched.find('<')),
                     fmt::join(lines, "\n"));
}

void Finding::addSightings(const Finding& same) {
  std::vector<Finding> all;
  separate(std::move(*this), all);
  for (Finding& added : separated({same})) {
    const auto known = std::ranges::find(all, added.identity(), &Finding::identity);
    if (known == all.end() && all.size() <= kMostVariants) {
      all.push_back(std::move(added));
      continue;
    }
    Finding& kept = known == all.end() ? all.front() : *known;
    if (added.distance > kept.distance) std::swap(kept, added);
    addCounts(kept, added);
  }
  const auto strongest = std::ranges::max_element(all, {}, &Finding::distance);
  *this = std::move(*strongest);
  all.erase(strongest);
  variants = std::move(all);
  for (const Finding& variant : variants) addCounts(*this, variant);
}

std::vector<Finding> separated(std::vector<Finding> findings) {
  std::vector<Finding> all;
  for (Finding& finding : findings) separate(std::move(finding), all);
  return all;
}

std::string digest(std::string_view text) {
  boost::crc_optimal<64, 0x42f0e1eba9ea3693, ~uint64_t{0}, ~uint64_t{0}, true, true> crc;  // CRC-64/XZ
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:016x}", crc.checksum());
}

}  // namespace cudaemu::analysis
