#pragma once

#include "analysis/findings/report.h"

namespace cudaemu::analysis {

struct TextStyle {
  bool isColoured = false;
  /// With one, the source comes from there rather than from the files, and the processes and tests are named.
  const Report* report = nullptr;
};

/// For someone who has never read PTX.
std::string toText(const Finding& finding, const TextStyle& style = {});

/// Two lines: what and where, and who hit it.
std::string toBriefText(const Finding& finding, const TextStyle& style = {});

/// "in sum<float>()", "from app.cu:21 in main()": how a variant differs from the one that leads.
std::string describeRoute(const Finding& finding, const Finding& variant);
/// One sentence on all of them.
std::string describeVariants(const Finding& finding);

/// "12 launches checked, no findings"
std::string summarise(const Report& report);

/// "thread (1,0,0) writes", "launched". The block is named if the finding has several.
std::string whoDidWhat(const Finding& finding, const FindingSite& site);

}  // namespace cudaemu::analysis
