// SARIF 2.1.0. The numbers are sections of the OASIS standard.

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>

#include "analysis/common/json_text.h"
#include "analysis/findings/text.h"
#include "analysis/reports/formats.h"
#include "analysis/reports/sources.h"
#include "analysis/reports/text.h"

namespace cudaemu::analysis {
namespace {

namespace json = boost::json;

constexpr std::string_view kRoot = "%SRCROOT%";

constexpr std::array<std::pair<std::string_view, std::string_view>, 18> kDescriptions{{
    {"api-misuse", "A call of the CUDA API is wrong"},
    {"assert", "An assertion fails in device code"},
    {"barrier-divergence", "The threads of a block do not all reach the same barrier"},
    {"deadlock", "Threads wait for something that can never happen"},
    {"float-exception", "A NaN or an infinity is made from finite values, and reaches global memory"},
    {"global-race", "Threads race on global memory"},
    {"invalid-address", "An access is to memory that the code cannot reach"},
    {"invalid-free", "A pointer is freed twice, or was never allocated"},
    {"invalid-sync", "A warp operation or barrier is used wrongly"},
    {"leak", "Device memory is never freed"},
    {"misaligned", "An address is not a multiple of the size of its access"},
    {"out-of-bounds", "An access lies outside its allocation or variable"},
    {"shared-race", "Threads race on shared memory"},
    {"stack-overflow", "Device code runs out of stack"},
    {"host-race", "Host code races with unsynchronised device work"},
    {"stream-race", "Work in different streams races on memory"},
    {"uninitialized-read", "A value is used that was never written"},
    {"use-after-free", "Memory is used after it is freed"},
}};

/// Braces mark placeholders (3.11.5), and `[a](b)` is a link (3.11.6).
json::object message(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (!text.empty()) text += '\n';
    for (const char c : printable(line)) {
      if (c == '(' && text.ends_with(']')) text += ' ';
      text.append(c == '{' || c == '}' ? 2 : 1, c);
    }
  }
  return {{"text", text}};
}

std::string uriOf(std::string_view path) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const char c : path)
    uri += kPlain.find(c) != std::string_view::npos ? std::string{c} : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  return uri;
}

json::object location(const Report& report, const StackFrame& frame) {
  json::object result;
  if (!frame.function.empty())
    result["logicalLocations"].emplace_array().push_back(
        {{"fullyQualifiedName", frame.function}, {"kind", "function"}});
  if (frame.file.empty()) return result;
  const std::string path = relativePath(report, frame.file);
  json::object artifact{{"uri", uriOf(path)}};
  if (!path.starts_with('/')) artifact["uriBaseId"] = kRoot;
  json::object& physical = result["physicalLocation"].emplace_object();
  physical["artifactLocation"] = std::move(artifact);
  if (frame.line != 0) physical["region"] = json::object{{"startLine", frame.line}};
  return result;
}

/// GitHub refuses a result with no file, so without line information the program stands in.
json::object mainLocation(const Report& report, const Finding& finding) {
  StackFrame frame = mainFrame(finding);
  if (frame.file.empty()) {
    const std::string command = finding.seenBy.empty() ? "" : finding.seenBy.begin()->command;
    frame = {frame.function, command.empty() ? "program" : command.substr(0, command.find(' ')), 1};
  }
  return location(report, frame);
}

/// Made of the text of the lines and not their numbers, so that it outlasts edits elsewhere and a move of the checkout.
std::string fingerprint(const Report& report, const Finding& finding) {
  std::set<std::string> places;
  for (const FindingSite& site : finding.sites) {
    if (&site != finding.sites.data() && !site.thread && site.role != "read" && site.role != "write") continue;
    const StackFrame frame = shownFrame(site);
    places.insert(
        fmt::format("{}\n{}\n{}\n", relativePath(report, frame.file), frame.function, sourceLine(frame, &report)));
  }
  // Between streams, the kernel is that of whichever side ended last.
  std::string text = fmt::format("{}\n{}\n", finding.kind, finding.kind == "stream-race" ? "" : finding.kernel);
  for (const std::string& place : places) text += place;
  return digest(text);
}

json::object result(const Report& report, const Finding& finding) {
  json::array related;
  json::array stacks;
  for (const FindingSite& site : finding.sites) {
    const json::object said = message({whoDidWhat(finding, site)});
    if (json::object place = location(report, shownFrame(site)); place.contains("physicalLocation")) {
      place["id"] = related.size() + 1;
      place["message"] = said;
      related.push_back(std::move(place));
    }
    json::array frames;
    for (const StackFrame& frame : site.stack) frames.push_back(json::object{{"location", location(report, frame)}});
    const json::value stack = json::object{{"message", said}, {"frames", frames}};
    if (frames.size() > 1 && std::ranges::find(stacks, stack) == stacks.end()) stacks.push_back(stack);
  }
  std::vector<std::string> lines{headlineOf(finding)};
  lines.insert(lines.end(), finding.notes.begin(), finding.notes.end());
  if (!finding.variants.empty()) lines.push_back(describeVariants(finding));
  if (finding.isKnown()) lines.push_back("Known: " + finding.knownReason);
  if (!finding.hint.empty()) lines.push_back("Hint: " + finding.hint);
  json::array producers;
  for (const Producer& producer : finding.seenBy) producers.emplace_back(toText(producer));
  const char* level = finding.severity == Severity::Error ? "error" : "warning";
  return {{"ruleId", finding.kind},
          {"level", finding.isKnown() ? "note" : level},
          {"message", message(lines)},
          {"locations", json::array(1, json::value(mainLocation(report, finding)))},
          {"relatedLocations", related},
          {"stacks", stacks},
          {"occurrenceCount", std::max<uint64_t>(finding.count, 1)},
          {"properties", json::object{{"kernel", finding.kernel}, {"seenBy", producers}}}};
}

json::object rule(const std::string& kind) {
  const auto* known = std::ranges::find(kDescriptions, kind, &std::pair<std::string_view, std::string_view>::first);
  const json::object text = message({known == kDescriptions.end() ? kind : std::string(known->second)});
  return {{"id", kind}, {"shortDescription", text}, {"fullDescription", text}, {"help", text}};
}

json::object invocation(const Report& report) {
  json::array notifications;
  for (const std::string& reason : report.incomplete)
    notifications.push_back({{"level", "error"}, {"message", message({"incomplete: " + reason})}});
  for (const auto& [suppression, hidden] : report.suppressions) {
    const std::string did =
        hidden.digests.empty() ? "matched nothing" : "hid " + counted(hidden.digests.size(), "finding");
    notifications.push_back(
        {{"level", "note"}, {"message", message({fmt::format("a suppression {}: {}", did, suppression.patterns())})}});
  }
  return {{"executionSuccessful", report.incomplete.empty()}, {"toolExecutionNotifications", notifications}};
}

}  // namespace

std::string toSarif(const Report& report) {
  json::array rules;
  json::array results;
  std::set<std::string> kinds;
  std::map<std::string, unsigned> twins;
  std::vector<Finding> findings = report.shown();
  // Findings on lines that read alike are numbered from the top of their file.
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const StackFrame frame = mainFrame(finding);
    return std::tuple(finding.isKnown(), frame.file, frame.line);
  });
  for (const Finding& finding : findings) {
    if (kinds.insert(finding.kind).second) rules.push_back(rule(finding.kind));
    const std::string print = fingerprint(report, finding);
    results.emplace_back(result(report, finding)).as_object()["partialFingerprints"] =
        json::object{{"cudaemu/v1", fmt::format("{}:{}", print, ++twins[print])}};
  }
  const json::object driver{{"name", "cudaemu"}, {"version", CUDAEMU_VERSION}, {"rules", rules}};
  json::object run{{"tool", json::object{{"driver", driver}}},
                   {"invocations", json::array(1, json::value(invocation(report)))},
                   {"results", results},
                   {"properties", json::object{{"verdict", report.verdict()}, {"summary", summarise(report)}}}};
  if (report.sourceRoot.starts_with('/')) {
    run["originalUriBaseIds"].emplace_object()[kRoot] =
        json::object{{"uri", uriOf(report.sourceRoot + (report.sourceRoot.ends_with('/') ? "" : "/"))}};
  }
  return indentedJson(
      {{"$schema", "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"},
       {"version", "2.1.0"},
       {"runs", json::array(1, json::value(run))}});
}

}  // namespace cudaemu::analysis
