#pragma once

#include "analysis/findings/finding.h"

// The words that findings and reports share.

namespace cudaemu::analysis {

/// "1 byte", "2 bytes"
std::string counted(uint64_t count, std::string_view noun, std::string_view plural = {});

/// "(1,0,0)"
std::string toText(const Coordinates& coordinates);

/// "reduce.cu:12"
std::string placeOf(const StackFrame& frame);

/// "test Scan.Large (./tests)", "rank 2 of ./solver on node7"
std::string toText(const Producer& producer);

/// A finding's first line.
std::string headlineOf(const Finding& finding);

/// The frames from the first that is the user's own. With none, from the first that is not a toolkit header's.
Stack shownFrames(const Stack& stack);
/// The first of those, or an empty frame.
StackFrame shownFrame(const FindingSite& site);

/// Escapes what a terminal would take as a command, and bytes that are not UTF-8.
std::string printable(std::string_view text);

/// Cuts a longer text between two characters, and marks the cut.
std::string clipped(std::string_view text, size_t bytes);

}  // namespace cudaemu::analysis
