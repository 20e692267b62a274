#include "analysis/reports/json.h"

#include <boost/describe.hpp>
#include <boost/json.hpp>

#include "analysis/common/json_text.h"

namespace cudaemu::analysis {

namespace json = boost::json;

namespace {

constexpr int kVersion = 1;
constexpr std::array<std::string_view, 4> kDistances{"", "lanes", "warps", "blocks"};

/// Reads a member that may be absent.
template <class T>
void read(const json::value& object, std::string_view key, T& field) {
  if (const json::value* member = object.as_object().if_contains(key)) field = json::value_to<T>(*member);
}

template <class T>
void read(const json::value& object, std::string_view key, std::optional<T>& field) {
  if (object.as_object().contains(key)) read(object, key, field.emplace());
}

/// Members that a later release added, or an earlier one lacked, do no harm.
template <class T>
T readMembers(const json::value& object) {
  T result{};
  boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(
      [&](auto member) { read(object, member.name, result.*member.pointer); });
  return result;
}

/// Leaves out what is empty.
template <class T>
void write(json::value& object, std::string_view key, const T& field) {
  if (!field.empty()) object.as_object()[key] = json::value_from(field);
}

template <class T>
void write(json::value& object, std::string_view key, const std::optional<T>& field) {
  if (field) object.as_object()[key] = json::value_from(*field);
}

const char* nameOf(Severity severity) { return severity == Severity::Error ? "error" : "warning"; }
Severity severityOf(const json::value& name) { return name == "warning" ? Severity::Warning : Severity::Error; }

}  // namespace

BOOST_DESCRIBE_STRUCT(StackFrame, (), (function, file, line))
BOOST_DESCRIBE_STRUCT(TouchedBytes, (), (offset, size, thread))
BOOST_DESCRIBE_STRUCT(Producer, (), (command, host, rank, test))
BOOST_DESCRIBE_STRUCT(FindingSite, (), (role, action, instruction, block, thread, stack, touched))
BOOST_DESCRIBE_STRUCT(MemoryObject, (), (name, size))
BOOST_DESCRIBE_STRUCT(SourceLine, (), (file, line))
BOOST_DESCRIBE_STRUCT(Occupancy, (), (threadsPerBlock, sharedBytes, residentWarps, warpLimit))
BOOST_DESCRIBE_STRUCT(KernelTime, (), (kernel, grid, block, instructions, emulatorNanoseconds))
BOOST_DESCRIBE_STRUCT(TraceSummary, (), (format, launches, instructions))

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): Boost.JSON looks these up by argument.

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const StackFrame& frame) {
  value = {{"function", frame.function}};
  if (!frame.file.empty()) value.as_object().insert({{"file", frame.file}, {"line", frame.line}});
}

StackFrame tag_invoke(json::value_to_tag<StackFrame> /*tag*/, const json::value& value) {
  return readMembers<StackFrame>(value);
}

MemoryObject tag_invoke(json::value_to_tag<MemoryObject> /*tag*/, const json::value& value) {
  return readMembers<MemoryObject>(value);
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const TouchedBytes& bytes) {
  value = {{"offset", bytes.offset}, {"size", bytes.size}};
  write(value, "thread", bytes.thread);
}

TouchedBytes tag_invoke(json::value_to_tag<TouchedBytes> /*tag*/, const json::value& value) {
  return readMembers<TouchedBytes>(value);
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const Producer& producer) {
  value = {{"command", producer.command}, {"host", producer.host}};
  write(value, "rank", producer.rank);
  write(value, "test", producer.test);
}

Producer tag_invoke(json::value_to_tag<Producer> /*tag*/, const json::value& value) {
  return readMembers<Producer>(value);
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const Suppression& rule) {
  value.emplace_object();
  for (const auto& [name, field] : kSuppressionFields) write(value, name, rule.*field);
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const FindingSite& site) {
  value = {{"role", site.role}, {"action", site.action}, {"instruction", site.instruction}};
  write(value, "block", site.block);
  write(value, "thread", site.thread);
  value.as_object()["stack"] = json::value_from(site.stack);
  write(value, "touched", site.touched);
}

FindingSite tag_invoke(json::value_to_tag<FindingSite> /*tag*/, const json::value& value) {
  return readMembers<FindingSite>(value);
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const Finding& finding) {
  value = {{"kind", finding.kind},       {"severity", nameOf(finding.severity)},
           {"message", finding.message}, {"kernel", finding.kernel},
           {"count", finding.count},     {"notes", json::value_from(finding.notes)},
           {"hint", finding.hint},       {"sites", json::value_from(finding.sites)}};
  write(value, "memory", finding.memory);
  write(value, "seenBy", finding.seenBy);
  write(value, "reason", finding.knownReason);
  write(value, "seed", finding.seed);
  write(value, "cause", finding.cause);
  write(value, "between", std::string(kDistances[static_cast<size_t>(finding.distance)]));
  write(value, "variants", finding.variants);
}

Finding tag_invoke(json::value_to_tag<Finding> /*tag*/, const json::value& value) {
  Finding finding{json::value_to<std::string>(value.at("kind")), severityOf(value.at("severity"))};
  read(value, "message", finding.message);
  read(value, "kernel", finding.kernel);
  read(value, "count", finding.count);
  read(value, "notes", finding.notes);
  read(value, "hint", finding.hint);
  read(value, "sites", finding.sites);
  read(value, "memory", finding.memory);
  read(value, "reason", finding.knownReason);
  read(value, "seed", finding.seed);
  read(value, "cause", finding.cause);
  read(value, "variants", finding.variants);
  std::string between;
  read(value, "between", between);
  if (const auto* name = std::ranges::find(kDistances, between); name != kDistances.end())
    finding.distance = static_cast<Distance>(name - kDistances.begin());
  std::vector<Producer> producers;
  read(value, "seenBy", producers);
  finding.seenBy = {producers.begin(), producers.end()};
  return finding;
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const Counts& counts) {
  json::object& members = value.emplace_object();
  for (const auto& [name, field] : kCountNames) {
    if (counts.*field != 0) members[name] = counts.*field;
  }
  members["mix"] = json::value_from(counts.mix);
}

void tag_invoke(json::value_from_tag /*tag*/, json::value& value, const KernelProfile& kernel) {
  json::array shapes;
  for (const auto& [shape, launches] : kernel.launches)
    shapes.emplace_back(json::value_from(shape)).as_object()["launches"] = launches;
  json::array lines;
  for (const auto& [place, counts] : kernel.lines)
    lines.push_back(json::object{{"file", place.file}, {"line", place.line}, {"counts", json::value_from(counts)}});
  value = {{"function", kernel.function}, {"launches", kernel.launchCount()},
           {"blocks", kernel.blocks},     {"counts", json::value_from(kernel.total())},
           {"occupancy", shapes},         {"lines", lines}};
}

KernelProfile tag_invoke(json::value_to_tag<KernelProfile> /*tag*/, const json::value& value) {
  KernelProfile kernel;
  read(value, "function", kernel.function);
  read(value, "blocks", kernel.blocks);
  for (const json::value& shape : value.at("occupancy").as_array())
    read(shape, "launches", kernel.launches[readMembers<Occupancy>(shape)]);
  for (const json::value& line : value.at("lines").as_array()) {
    Counts& counts = kernel.lines[readMembers<SourceLine>(line)];
    for (const auto& [name, field] : kCountNames) read(line.at("counts"), name, counts.*field);
    read(line.at("counts"), "mix", counts.mix);
  }
  return kernel;
}

KernelTime tag_invoke(json::value_to_tag<KernelTime> /*tag*/, const json::value& value) {
  return readMembers<KernelTime>(value);
}

TraceSummary tag_invoke(json::value_to_tag<TraceSummary> /*tag*/, const json::value& value) {
  return readMembers<TraceSummary>(value);
}

// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)

std::string toJson(const Report& report) {
  json::value root = {{"version", kVersion},
                      {"verdict", report.verdict()},
                      {"failOn", nameOf(report.leastThatFails)},
                      {"launches", report.launches},
                      {"checkedLaunches", report.checkedLaunches},
                      {"operators", report.operators},
                      {"leftOut", json::value_from(report.leftOut)},
                      {"incomplete", json::value_from(report.incomplete)},
                      {"findings", json::value_from(report.findings)}};
  write(root, "known", report.known);
  write(root, "provisional", report.provisional);
  json::array suppressions;
  for (const auto& [rule, hidden] : report.suppressions) {
    suppressions.push_back(json::object{
        {"rule", json::value_from(rule)}, {"hid", json::value_from(hidden.digests)}, {"count", hidden.count}});
  }
  write(root, "suppressions", suppressions);
  write(root, "profile", report.measurements.profile);
  write(root, "kernelTimes", report.measurements.kernelTimes);
  write(root, "traces", report.measurements.traces);
  write(root, "sourceRoot", report.sourceRoot);
  json::object sources;
  for (const auto& [file, lines] : report.sources) {
    json::object& quoted = sources[file].emplace_object();
    for (const auto& [line, text] : lines) quoted[std::to_string(line)] = text;
  }
  write(root, "sources", sources);
  return indentedJson(root);
}

std::string toJson(const std::vector<Suppression>& rules) {
  return indentedJson({{"version", kSuppressionsVersion}, {"suppressions", json::value_from(rules)}});
}

std::string toJson(const std::vector<KernelTime>& times) {
  return indentedJson({{"version", kVersion}, {"kernelTimes", json::value_from(times)}});
}

Report reportFromJson(std::string_view text) {
  json::value value = json::parse(text);
  if (text.find(R"(\\x)") != std::string_view::npos) restoreBytes(value);
  if (!value.is_object() || !value.get_object().contains("verdict") || !value.get_object().contains("version"))
    throw std::runtime_error("it has no version or no verdict");
  if (value.at("version") != kVersion)
    throw std::runtime_error("its version is " + json::serialize(value.at("version")) + ", not 1");
  Report report;
  read(value, "launches", report.launches);
  read(value, "checkedLaunches", report.checkedLaunches);
  read(value, "operators", report.operators);
  read(value, "leftOut", report.leftOut);
  read(value, "incomplete", report.incomplete);
  read(value, "findings", report.findings);
  read(value, "known", report.known);
  read(value, "profile", report.measurements.profile);
  read(value, "kernelTimes", report.measurements.kernelTimes);
  read(value, "traces", report.measurements.traces);
  read(value, "provisional", report.provisional);
  read(value, "sourceRoot", report.sourceRoot);
  const json::object& members = value.get_object();
  if (const json::value* least = members.if_contains("failOn")) report.leastThatFails = severityOf(*least);
  if (const json::value* suppressions = members.if_contains("suppressions")) {
    for (const json::value& entry : suppressions->as_array()) {
      Suppression rule;
      for (const auto& [name, field] : kSuppressionFields) read(entry.at("rule"), name, rule.*field);
      Hidden& hidden = report.suppressions[rule];
      for (const json::value& each : entry.at("hid").as_array()) hidden.digests.emplace(each.as_string());
      read(entry, "count", hidden.count);
    }
  }
  if (const json::value* sources = members.if_contains("sources")) {
    for (const auto& file : sources->as_object()) {
      for (const auto& line : file.value().as_object())
        report.sources[file.key()][static_cast<uint32_t>(std::stoul(line.key()))] = line.value().as_string();
    }
  }
  return report;
}

}  // namespace cudaemu::analysis
