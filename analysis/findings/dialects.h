#pragma once

#include "analysis/findings/finding.h"

// The checks explain themselves in the words of CUDA C++. This has the words of the other languages.

namespace cudaemu::analysis {

/// Rewords the headline, the notes and the hint for the language in which the user wrote the faulty lines. The message
/// stays, as suppressions match it. A second call changes nothing.
void translate(Finding& finding);

/// "block", or Triton's "program".
std::string_view wordForBlock(const Finding& finding);

}  // namespace cudaemu::analysis
