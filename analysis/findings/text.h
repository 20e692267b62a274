#pragma once

#include "analysis/findings/finding.h"

namespace cudaemu::analysis {

/// For someone who has never read PTX. Quotes the source lines, if their files can be read.
std::string toText(const Finding& finding);

/// "12 launches checked, no findings"
std::string summarise(const Report& report);

/// "1 byte", "2 bytes"
std::string counted(uint64_t count, std::string_view noun, std::string_view plural = {});

/// "(1,0,0)"
std::string toText(const Coordinates& coordinates);

/// "reduce.cu:12"
std::string placeOf(const StackFrame& frame);

/// The text of its line, trimmed. Empty if the file cannot be read.
std::string sourceLine(const StackFrame& frame);

/// Escapes what a terminal would take as a command.
std::string printable(std::string_view text);

}  // namespace cudaemu::analysis
