#include "ocelot_like/config/configuration.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <boost/json.hpp>

#include "analysis/json_text.h"
#include "analysis/pattern.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/keys.h"

namespace cudaemu::config {
namespace {

namespace json = boost::json;

[[noreturn]] void refuse(const Key& key, const json::value& value, std::string_view wanted) {
  throw Error(fmt::format("{} must be {}, not {}", key.path, wanted, json::serialize(value)));
}

void assign(bool& field, const Key& key, const json::value& value) {
  if (!value.is_bool()) refuse(key, value, "true or false");
  field = value.get_bool();
}

void assign(int64_t& field, const Key& key, const json::value& value) {
  if (!value.is_int64() || value.get_int64() < key.least || value.get_int64() > key.most) {
    refuse(key, value,
           key.most == INT64_MAX ? fmt::format("a whole number from {}", key.least)
                                 : fmt::format("a whole number from {} to {}", key.least, key.most));
  }
  field = value.get_int64();
}

void assign(double& field, const Key& key, const json::value& value) {
  if (!value.is_number() || value.to_number<double>() < 0) refuse(key, value, "a number that is not negative");
  field = value.to_number<double>();
}

void assign(std::string& field, const Key& key, const json::value& value) {
  if (!value.is_string()) refuse(key, value, "a string");
  field = value.get_string();
  if (key.isPattern && !analysis::Pattern(field).isValid()) refuse(key, value, "a regular expression");
  const bool isChoice = field.find('|') == std::string::npos &&
                        fmt::format("|{}|", key.choices).find('|' + field + '|') != std::string::npos;
  if (!key.choices.empty() && !isChoice) refuse(key, value, fmt::format("one of {}", key.choices));
}

void assign(std::vector<std::string>& field, const Key& key, const json::value& value) {
  if (!value.is_array() || !std::ranges::all_of(value.get_array(), &json::value::is_string))
    refuse(key, value, "a list of strings");
  field = json::value_to<std::vector<std::string>>(value);
}

void apply(Configuration& configuration, const std::string& path, const json::value& value) {
  if (const auto* key = std::ranges::find(kKeys, path, &Key::path); key != std::end(kKeys)) {
    return std::visit([&](auto field) { assign(configuration.*field, *key, value); }, key->field);
  }
  const std::string prefix = path.empty() ? "" : path + '.';
  if (std::ranges::none_of(kKeys, [&](const Key& key) { return key.path.starts_with(prefix); }))
    throw Error(fmt::format("unknown key {}", path));
  if (!value.is_object()) throw Error(fmt::format("{} must be an object", path.empty() ? "the configuration" : path));
  for (const auto& member : value.get_object())
    apply(configuration, prefix + std::string(member.key()), member.value());
}

}  // namespace

void setKey(Configuration& configuration, std::string_view key, std::string_view text) {
  json::error_code error;
  const json::value value = json::parse(text, error);
  apply(configuration, std::string(key), error ? json::value(text) : value);
}

void applyJson(Configuration& configuration, std::string_view text, const std::string& origin) {
  json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = true;
  try {
    apply(configuration, "", json::parse(text, {}, options));
  } catch (const std::exception& error) {
    throw Error(fmt::format("{}: {}", origin, error.what()));
  }
}

std::string toJson(const Configuration& configuration) {
  json::value root = json::object{};
  for (const Key& key : kKeys) {
    json::value* at = &root;
    for (std::string_view rest = key.path; !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find('.'));
      rest.remove_prefix(std::min(rest.size(), name.size() + 1));
      at = &(at->is_object() ? at->get_object() : at->emplace_object())[name];
    }
    std::visit([&](auto field) { *at = json::value_from(configuration.*field); }, key.field);
  }
  return analysis::indentedJson(root);
}

Loaded load(std::string path) {
  if (const char* named = std::getenv("CUDAEMU_CONFIG"); path.empty() && named != nullptr) path = named;
  if (path.empty() && access("configure.json", F_OK) == 0) path = "configure.json";
  Loaded loaded{{}, path};
  if (!path.empty()) applyJson(loaded.configuration, readFile(path), path);
  return loaded;
}

}  // namespace cudaemu::config
