#pragma once

#include <boost/property_tree/detail/xml_parser_utils.hpp>

#include "analysis/findings/text.h"

namespace cudaemu::analysis {

/// One line of anyone's text, fit for an element or a quoted attribute of HTML or XML.
inline std::string escaped(std::string_view text) {
  return boost::property_tree::xml_parser::encode_char_entities(printable(text));
}

}  // namespace cudaemu::analysis
