#include "analysis/traces/manifest.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/json.hpp>
#include <filesystem>
#include <fstream>

#include "analysis/common/json_text.h"
#include "analysis/traces/files.h"

namespace cudaemu::analysis::traces {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr int kVersion = 1;
/// Kept free at the manifest's end, so that it can still tell of a full disk.
constexpr uint64_t kReserve = 8192;

json::value toJson(emulator::Dim3 size) { return json::array{size.x, size.y, size.z}; }

emulator::Dim3 toDim3(const json::value& value) {
  const auto [x, y, z] = json::value_to<std::array<uint32_t, 3>>(value);
  return {x, y, z};
}

std::string describe(const TracedLaunch& launch) {
  const LaunchShape& shape = launch.shape;
  json::object entry{{"number", shape.number},
                     {"kernel", launch.kernel},
                     {"symbol", shape.symbol},
                     {"path", launch.path},
                     {"grid", toJson(shape.grid)},
                     {"block", toJson(shape.block)},
                     {"stream", shape.stream},
                     {"sharedBytes", shape.sharedBytes},
                     {"registers", shape.registers},
                     {"blocks", launch.totals.blocks},
                     {"instructions", launch.totals.instructions},
                     {"threadInstructions", launch.totals.threadInstructions}};
  if (!launch.cut.empty()) entry["cut"] = launch.cut;
  return json::serialize(entry);
}

/// Whether anything there has a name that a trace would use.
bool isTaken(const fs::path& folder, const Format& format) {
  return std::ranges::any_of(fs::directory_iterator(folder), [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename();
    return name == kManifestFile || name == format.listFile || name.starts_with(kLaunchPrefix);
  });
}

/// Making the manifest or the subfolder is the claim, so processes that race for one cannot both win.
fs::path claim(const fs::path& wanted, const Format& format) {
  fs::create_directories(wanted);
  try {
    if (!isTaken(wanted, format)) {
      const File manifest(wanted / kManifestFile, O_WRONLY | O_CREAT | O_EXCL);
      return wanted;
    }
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::file_exists) throw;
  }
  for (uint64_t run = 2;; ++run) {
    const fs::path folder = wanted / fmt::format("{}{}", kRunPrefix, run);
    if (!fs::exists(fs::symlink_status(folder)) && fs::create_directory(folder)) return folder;
  }
}

}  // namespace

Manifest Manifest::read(const std::string& folder) {
  std::ifstream file(fs::path(folder) / kManifestFile);
  const json::value root = json::parse(std::string(std::istreambuf_iterator<char>(file), {}));
  if (root.at("version") != kVersion)
    throw std::runtime_error("its version is " + json::serialize(root.at("version")) + ", not 1");
  const auto text = [](const json::value& object, std::string_view key) {
    return object.as_object().contains(key) ? json::value_to<std::string>(object.at(key)) : "";
  };
  using Tallies = std::map<std::string, uint64_t>;
  Manifest manifest{text(root, "format"),
                    json::value_to<std::vector<std::string>>(root.at("command")),
                    {},
                    json::value_to<Tallies>(root.at("skippedLaunches")),
                    json::value_to<Tallies>(root.at("libraryCalls")),
                    text(root, "failure"),
                    root.at("finished").as_bool()};
  for (const json::value& entry : root.at("launches").as_array()) {
    const auto number = [&](std::string_view key) { return entry.at(key).to_number<uint64_t>(); };
    manifest.launches.push_back(
        {{number("number"), text(entry, "symbol"), toDim3(entry.at("grid")), toDim3(entry.at("block"))},
         text(entry, "kernel"),
         text(entry, "path"),
         {number("blocks"), number("instructions"), number("threadInstructions")},
         text(entry, "cut")});
  }
  return manifest;
}

TraceFolder::TraceFolder(const std::string& wanted, const Format& format, const std::vector<std::string>& command)
    : format_(format), path_(claim(wanted, format)) {
  std::string head = indentedJson(
      {{"version", kVersion}, {"format", format.name}, {"level", "ptx"}, {"command", json::value_from(command)}});
  head.replace(head.rfind("\n}"), std::string::npos, ",\n  \"launches\": [");
  appendToFile(fs::path(path_) / kManifestFile, head);
  settled_.manifestBytes = head.size();
}

void TraceFolder::add(const TracedLaunch& launch, std::string listed) {
  unsettled_[launch.shape.number] = {describe(launch), std::move(listed), launch.totals};
}

void TraceFolder::save(const Manifest& rest, uint64_t oldestOpen) {
  std::string described;
  std::string listed;
  Totals totals = settled_.totals;
  Mark mark = settled_;
  for (const auto& [number, entry] : unsettled_) {
    const bool isFirst = settled_.listBytes + listed.size() == 0;
    described += (isFirst ? "\n    " : ",\n    ") + entry.described;
    listed += (isFirst ? format_.listHeader : "") + entry.listed;
    totals += entry.totals;
    if (number < oldestOpen)
      mark = {settled_.manifestBytes + described.size(), settled_.listBytes + listed.size(), totals};
  }
  json::object last{{"instructions", totals.instructions},
                    {"threadInstructions", totals.threadInstructions},
                    {"skippedLaunches", json::value_from(rest.skippedLaunches)},
                    {"libraryCalls", json::value_from(rest.libraryCalls)},
                    {"finished", rest.isFinished}};
  if (!rest.failure.empty()) last["failure"] = rest.failure;
  described += "\n  ]," + indentedJson(last).substr(1);

  const File manifest(fs::path(path_) / kManifestFile, O_WRONLY | O_CREAT);
  if (rest.failure.empty()) manifest.reserve(settled_.manifestBytes + described.size() + kReserve);
  // MacSim crashes on a list with no launch, so there is none until then.
  const fs::path list = fs::path(path_) / format_.listFile;
  if (settled_.listBytes + listed.size() == 0) {
    fs::remove(list);
  } else {
    File(list, O_WRONLY | O_CREAT).replaceEnd(settled_.listBytes, listed);
  }
  manifest.replaceEnd(settled_.manifestBytes, described);
  settled_ = mark;
  unsettled_.erase(unsettled_.begin(), unsettled_.lower_bound(oldestOpen));
}

}  // namespace cudaemu::analysis::traces
