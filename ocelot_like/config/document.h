#pragma once

#include <boost/json/value.hpp>
#include <string>

namespace cudaemu::config {

/// All allow comments, trailing commas and a byte-order mark.
enum class Dialect : uint8_t {
  Json,
  Ocelot,    ///< It also has bare words, `True` and `False`.
  Settings,  ///< Its strings need not be UTF-8.
};

/// Throws Error, with `origin`, the line and the column.
boost::json::value parseDocument(std::string_view text, Dialect dialect, const std::string& origin);

}  // namespace cudaemu::config
