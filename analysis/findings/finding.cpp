#include "analysis/findings/finding.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/crc.hpp>

#include "analysis/common/python_files.h"

namespace cudaemu::analysis {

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

void Finding::addSightings(const Finding& same) {
  count += same.count;
  if (!seed) seed = same.seed;
  for (const Producer& producer : same.seenBy) {
    if (seenBy.size() < kMostProducers) seenBy.insert(producer);
  }
}

std::string digest(std::string_view text) {
  boost::crc_optimal<64, 0x42f0e1eba9ea3693, ~uint64_t{0}, ~uint64_t{0}, true, true> crc;  // CRC-64/XZ
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:016x}", crc.checksum());
}

}  // namespace cudaemu::analysis
