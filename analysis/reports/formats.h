#pragma once

#include "analysis/reports/json.h"

// Each format is a view of a report that has its source root and its quotes.

namespace cudaemu::analysis {

std::string toSarif(const Report& report);
std::string toHtml(const Report& report);
std::string toJunit(const Report& report);

struct ReportFormat {
  std::string_view extension;
  std::string (*write)(const Report&);
};

inline constexpr std::array<ReportFormat, 4> kReportFormats{
    {{".json", toJson}, {".sarif", toSarif}, {".html", toHtml}, {".xml", toJunit}}};

}  // namespace cudaemu::analysis
