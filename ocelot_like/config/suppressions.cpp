#include "ocelot_like/config/suppressions.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "analysis/common/edit_distance.h"
#include "analysis/common/json_text.h"
#include "analysis/common/names.h"
#include "analysis/reports/sources.h"
#include "ocelot_like/config/document.h"
#include "ocelot_like/config/files.h"

namespace cudaemu::config {
namespace {

namespace json = boost::json;
using analysis::Suppression;

constexpr size_t kLargestSuppressions = 16 << 20;

Suppression readRule(const json::value& entry) {
  if (!entry.is_object()) throw Error("it must be an object, not " + json::serialize(entry));
  Suppression rule;
  for (const auto& member : entry.get_object()) {
    const std::string_view key = member.key();
    const auto& [name, field] = *std::ranges::min_element(analysis::kSuppressionFields, {}, [&](const auto& each) {
      return analysis::editDistance(key.substr(0, 200), each.first);
    });
    if (key != name) throw Error(fmt::format("unknown key {}; the nearest valid one is {}", key, name));
    if (!member.value().is_string())
      throw Error(fmt::format("{} must be a string, not {}", key, json::serialize(member.value())));
    rule.*field = analysis::withBytesRestored(member.value().get_string());
  }
  if (rule.patterns().empty()) throw Error(R"(it has no pattern; to hide every finding, write "kind": "*")");
  if (rule.kind == analysis::kIncompleteKind &&
      (rule.message.empty() || !(rule.kernel + rule.function + rule.file).empty()))
    throw Error(R"(the kind "incomplete" needs a message, and takes no kernel, function or file)");
  return rule;
}

/// Lets any text stand for the source root and for line numbers.
std::string generalised(std::string text, const std::string& root) {
  for (size_t at = 0; root.size() > 1 && (at = text.find(root)) != std::string::npos;)
    text.replace(at, root.size(), "*");
  for (const std::string_view before : {":", "line "}) {
    for (size_t at = 0; (at = text.find(before, at)) != std::string::npos;) {
      at += before.size();
      if (const size_t digits = std::min(text.find_first_not_of("0123456789", at), text.size()) - at)
        text.replace(at, digits, "*");
    }
  }
  return text;
}

}  // namespace

std::vector<Suppression> readSuppressions(const Configuration& configuration) {
  std::vector<Suppression> rules;
  for (const std::string& path : configuration.suppressions) {
    const json::value document = parseDocument(readFile(path, kLargestSuppressions), Dialect::Json, path);
    const json::object* members = document.if_object();
    const json::value* version = members == nullptr ? nullptr : members->if_contains("version");
    const json::value* list = members == nullptr ? nullptr : members->if_contains("suppressions");
    if (version != nullptr && *version != analysis::kSuppressionsVersion)
      throw Error(fmt::format("{}: its version is {}, and this release reads 1", path, json::serialize(*version)));
    if (list == nullptr || !list->is_array() || members->size() != (version == nullptr ? 1 : 2))
      throw Error(path + R"(: a file of suppressions has the form {"version": 1, "suppressions": [...]})");
    for (const json::value& entry : list->get_array()) {
      try {
        rules.push_back(readRule(entry));
      } catch (const Error& error) {
        throw Error(fmt::format("{}: suppression {}: {}", path, &entry - list->get_array().data() + 1, error.what()));
      }
    }
  }
  return rules;
}

std::vector<Suppression> suppressionsFor(const analysis::Report& report) {
  std::vector<Suppression> rules;
  for (const auto& [rule, hidden] : report.suppressions) rules.push_back(rule);
  const auto add = [&](const Suppression& rule) {
    if (std::ranges::count(rules, rule.patterns(), &Suppression::patterns) == 0) rules.push_back(rule);
  };
  for (const analysis::Finding& finding : analysis::separated(report.findings)) {
    const analysis::StackFrame frame = analysis::mainFrame(finding);
    // Between streams, the kernel is that of whichever side ended last.
    add({.kind = finding.kind,
         .kernel = finding.kind == "stream-race" ? "" : analysis::functionName(finding.kernel),
         .function = frame.function,
         .file = analysis::relativePath(report, frame.file),
         // With no place, the kind alone would hide all later bugs of that kind too.
         .message = (finding.kernel + frame.function + frame.file).empty() ? finding.message : "",
         .reason = finding.message});
  }
  for (const std::string& reason : report.incomplete) {
    if (!reason.starts_with(analysis::kUnfinished))
      add({.kind = std::string(analysis::kIncompleteKind), .message = generalised(reason, report.sourceRoot)});
  }
  return rules;
}

}  // namespace cudaemu::config
