#pragma once

#include <string>

namespace boost::json {
class value;
}  // namespace boost::json

namespace cudaemu::analysis {

/// JSON for people to read, with a final newline. Bytes that are not UTF-8 are left out.
std::string indentedJson(const boost::json::value& value);

}  // namespace cudaemu::analysis
