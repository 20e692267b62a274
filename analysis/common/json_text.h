#pragma once

#include <string>

namespace boost::json {
class value;
}  // namespace boost::json

namespace cudaemu::analysis {

/// JSON for people to read, with a final newline. A byte that is not UTF-8 becomes four letters, such as `\xe9`.
std::string indentedJson(const boost::json::value& value);

/// Undoes that in one string, or in all that a value holds.
std::string withBytesRestored(std::string_view text);
void restoreBytes(boost::json::value& value);

}  // namespace cudaemu::analysis
