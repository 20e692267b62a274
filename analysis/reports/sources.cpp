#include "analysis/reports/sources.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "analysis/findings/text.h"

namespace cudaemu::analysis {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestLine = 400;
constexpr size_t kLongestQuote = 120;

Excerpt readLines(const std::string& path, const std::set<uint32_t>& wanted) {
  Excerpt lines;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return lines;
  std::ifstream file(path);
  std::string text;
  for (uint32_t line = 1; line <= *wanted.rbegin() && std::getline(file, text); ++line) {
    if (!wanted.contains(line)) continue;
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    text = clipped(text.substr(0, text.find_last_not_of(" \t\r") + 1), kLongestLine);
    for (size_t tab = 0; (tab = text.find('\t')) != std::string::npos;) text.replace(tab, 1, 4 - tab % 4, ' ');
    lines[line] = printable(text);
  }
  return lines;
}

/// Empty outside a checkout.
fs::path checkoutOf(fs::path folder) {
  std::error_code ignored;
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / ".git", ignored)) return folder;
  }
  return {};
}

fs::path relativeTo(const fs::path& root, const std::string& file) {
  const fs::path path = fs::path(file).lexically_normal();
  const fs::path relative = path.lexically_relative(root);
  return relative.empty() || *relative.begin() == ".." ? path : relative;
}

void forEachSite(Report& report, auto visit) {
  for (std::vector<Finding>* findings : {&report.findings, &report.known}) {
    for (Finding& finding : *findings) {
      std::ranges::for_each(finding.sites, visit);
      for (Finding& variant : finding.variants) std::ranges::for_each(variant.sites, visit);
    }
  }
}

}  // namespace

std::string sourceLine(const StackFrame& frame, const Report* report) {
  std::string text;
  if (report == nullptr) {
    text = readLines(frame.file, {frame.line})[frame.line];
  } else if (const auto file = report->sources.find(frame.file);
             file != report->sources.end() && file->second.contains(frame.line)) {
    text = file->second.at(frame.line);
  }
  return clipped(text.erase(0, text.find_first_not_of(' ')), kLongestQuote);
}

void quoteSources(Report& report) {
  std::map<std::string, std::set<uint32_t>> wanted;
  const auto want = [&](const std::string& file, uint32_t line) {
    for (uint32_t n = 0; n <= 2 * kContextLines && !file.empty(); ++n) {
      if (line + n > kContextLines) wanted[file].insert(line + n - kContextLines);
    }
  };
  forEachSite(report, [&](const FindingSite& site) {
    const StackFrame frame = shownFrame(site);
    want(frame.file, frame.line);
  });
  for (const auto& [signature, kernel] : report.measurements.profile) {
    for (const auto& [place, counts] : kernel.lines) want(place.file, place.line);
  }
  for (const auto& [file, lines] : wanted) {
    if (Excerpt excerpt = readLines(fs::path(report.sourceRoot) / file, lines); !excerpt.empty())
      report.sources[file] = std::move(excerpt);
  }
}

std::string findSourceRoot(const Report& report) {
  std::error_code ignored;
  const fs::path here = fs::current_path(ignored);
  const fs::path own = checkoutOf(here);
  fs::path other;
  for (const Finding& finding : report.findings) {
    const std::string file = mainFrame(finding).file;
    if (file.empty()) continue;
    if (!own.empty() && relativeTo(own, file).is_relative()) return own;
    if (other.empty() && file.starts_with('/')) other = checkoutOf(fs::path(file).lexically_normal().parent_path());
  }
  if (!other.empty()) return other;
  return own.empty() ? here : own;
}

std::string relativePath(const Report& report, const std::string& file) { return relativeTo(report.sourceRoot, file); }

void moveSourceRoot(Report& report, const std::string& root) {
  const fs::path before = std::exchange(report.sourceRoot, root);
  if (before.empty() || before == root) return;
  const auto moved = [&](const std::string& file) {
    const fs::path relative = relativeTo(before, file);
    return file.starts_with('/') && relative.is_relative() ? (root / relative).string() : file;
  };
  forEachSite(report, [&](FindingSite& site) {
    for (StackFrame& frame : site.stack) frame.file = moved(frame.file);
  });
  for (auto& [signature, kernel] : report.measurements.profile) {
    for (const auto& [place, counts] : std::exchange(kernel.lines, {}))
      kernel.lines[{moved(place.file), place.line}] += counts;
  }
  for (auto& [file, lines] : std::exchange(report.sources, {})) report.sources[moved(file)].merge(lines);
}

StackFrame mainFrame(const Finding& finding) {
  if (finding.sites.empty()) return {};
  if (!finding.isRace()) return shownFrame(finding.sites[0]);
  return shownFrame(*std::ranges::min_element(finding.sites, {}, [](const FindingSite& site) {
    const StackFrame frame = shownFrame(site);
    return std::tuple(site.role != "write", frame.file, frame.line);
  }));
}

}  // namespace cudaemu::analysis
