#pragma once

#include "analysis/findings/finding.h"

// The HTML report's figures, in SVG that report.css colours. Each is empty for a finding that lacks its data.

namespace cudaemu::analysis {

/// Which threads touched which bytes.
std::string bytesPicture(const Finding& finding);

/// The two sides of a race, and the order that is missing between them.
std::string orderPicture(const Finding& finding);

}  // namespace cudaemu::analysis
