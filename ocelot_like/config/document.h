#pragma once

#include <boost/json/value.hpp>
#include <string>

namespace cudaemu::config {

/// Both allow comments, trailing commas and a byte-order mark. GPU Ocelot's also has bare words, `True` and `False`.
enum class Dialect : uint8_t { Json, Ocelot };

/// Throws Error, with `origin`, the line and the column.
boost::json::value parseDocument(std::string_view text, Dialect dialect, const std::string& origin);

}  // namespace cudaemu::config
