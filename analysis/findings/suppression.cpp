#include "analysis/findings/suppression.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "analysis/common/long_symbols.h"
#include "analysis/common/names.h"
#include "analysis/findings/text.h"

namespace cudaemu::analysis {
namespace {

/// Brackets and question marks are common in names and messages, so they stand for themselves.
bool fits(std::string_view pattern, std::string_view text) {
  std::string glob;
  for (const char c : pattern) glob += c == '[' || c == '?' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return pattern.empty() || fnmatch(glob.c_str(), std::string(text).c_str(), 0) == 0;
}

bool fitsPath(const std::string& pattern, const std::string& file) {
  const std::string path = std::filesystem::path(file).lexically_normal();
  const std::string tail = std::filesystem::path(pattern).lexically_normal();
  return !path.empty() && (fits(tail, path) || fits("*/" + tail, path));
}

bool hasFrame(const Finding& finding, auto predicate) {
  return std::ranges::any_of(finding.sites,
                             [&](const FindingSite& site) { return std::ranges::any_of(site.stack, predicate); });
}

}  // namespace

bool Suppression::hides(const Finding& finding) const {
  const auto isKernel = [&](const std::string& signature) {
    return fits(kernel, signature) || fits(kernel, functionName(signature));
  };
  const auto isFunction = [&](const StackFrame& frame) {
    return fits(function, frame.function) || fits(function, withShortNames(frame.function));
  };
  const auto isFile = [&](const StackFrame& frame) { return fitsPath(file, frame.file); };
  const auto isTest = [&](const Producer& producer) { return !producer.test.empty() && fits(test, producer.test); };
  return fits(kind, finding.kind) && (fits(message, finding.message) || fits(message, headlineOf(finding))) &&
         (isKernel(finding.kernel) || isKernel(demangleFully(finding.kernel))) &&
         (function.empty() || hasFrame(finding, isFunction)) && (file.empty() || hasFrame(finding, isFile)) &&
         (test.empty() || (!finding.seenBy.empty() && std::ranges::all_of(finding.seenBy, isTest)));
}

bool Suppression::accepts(std::string_view incompleteness, std::string_view inTest) const {
  return kind == kIncompleteKind && fits(message, incompleteness) && fits(test, inTest);
}

std::string Suppression::patterns() const {
  std::string text;
  for (const auto& [name, field] : kSuppressionFields) {
    if (field != &Suppression::reason && !(this->*field).empty())
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, this->*field);
  }
  return text;
}

}  // namespace cudaemu::analysis
