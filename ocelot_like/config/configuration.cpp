#include "ocelot_like/config/configuration.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <boost/describe.hpp>
#include <boost/json.hpp>
#include <utility>

#include "analysis/common/edit_distance.h"
#include "analysis/common/json_text.h"
#include "analysis/common/regex.h"
#include "ocelot_like/config/document.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/config/keys.h"

namespace cudaemu::config {

namespace json = boost::json;

BOOST_DESCRIBE_STRUCT(TraceSettings, (),
                      (enabled, folder, kernels, firstLaunch, lastLaunch, maxBlocks, maxInstructions, lineInfo))
BOOST_DESCRIBE_STRUCT(PluginSettings, (), (path, arguments))

namespace {

constexpr size_t kLargestFile = 16 << 20;

[[noreturn]] void refuse(const Key& key, const json::value& value, std::string_view wanted) {
  throw Error(fmt::format("{} must be {}, not {}", key.path, wanted, json::serialize(value)));
}

void assign(bool& field, const Key& key, const json::value& value) {
  if (!value.is_bool()) refuse(key, value, "true or false");
  field = value.get_bool();
}

void assign(int64_t& field, const Key& key, const json::value& value) {
  json::error_code error;
  const auto number = value.to_number<int64_t>(error);  // 7.0 is whole too.
  if (error || number < key.least || number > key.most) {
    refuse(key, value,
           key.most == INT64_MAX ? fmt::format("a whole number from {}", key.least)
                                 : fmt::format("a whole number from {} to {}", key.least, key.most));
  }
  field = number;
}

void assign(double& field, const Key& key, const json::value& value) {
  if (!value.is_number() || value.to_number<double>() < 0) refuse(key, value, "a number that is not negative");
  field = value.to_number<double>();
}

void assign(std::string& field, const Key& key, const json::value& value) {
  if (!value.is_string()) refuse(key, value, "a string");
  field = value.get_string();
  if (key.isPattern && !analysis::Regex(field).isValid()) refuse(key, value, "a regular expression");
  const bool isChoice = field.find('|') == std::string::npos &&
                        fmt::format("|{}|", key.choices).find('|' + field + '|') != std::string::npos;
  if (!key.choices.empty() && !isChoice) refuse(key, value, fmt::format("one of {}", key.choices));
}

void assign(std::vector<std::string>& field, const Key& key, const json::value& value) {
  if (!value.is_array() || !std::ranges::all_of(value.get_array(), &json::value::is_string))
    refuse(key, value, "a list of strings");
  field = json::value_to<std::vector<std::string>>(value);
}

/// Sets the fields that an object names.
template <class Settings>
void assignMembers(Settings& settings, const Key& key, const json::object& members) {
  for (const auto& member : members) {
    const std::string path = fmt::format("{}.{}", key.path, std::string_view(member.key()));
    const Key own{.path = path, .field = key.field, .isPattern = member.key() == "kernels"};
    std::pair<size_t, std::string_view> nearest{SIZE_MAX, {}};
    boost::mp11::mp_for_each<boost::describe::describe_members<Settings, boost::describe::mod_public>>([&](auto field) {
      if (member.key() == field.name) assign(settings.*field.pointer, own, member.value());
      nearest = std::min(nearest, {analysis::editDistance(member.key().substr(0, 200), field.name), field.name});
    });
    if (member.key() != nearest.second)
      throw Error(fmt::format("unknown key {}; the nearest valid one is {}.{}", path, key.path, nearest.second));
  }
}

void assign(TraceSettings& field, const Key& key, const json::value& value) {
  if (!value.is_bool() && !value.is_object()) refuse(key, value, "true, false or an object");
  field.enabled = value != false;
  if (value.is_object()) assignMembers(field, key, value.get_object());
}

void assign(std::vector<PluginSettings>& field, const Key& key, const json::value& value) {
  constexpr size_t kMostPlugins = 6;  // A launch has room for 16 tools, and ten are built in.
  constexpr std::string_view kWanted = R"(a list of up to 6 paths, or objects with a "path")";
  if (!value.is_array() || value.get_array().size() > kMostPlugins) refuse(key, value, kWanted);
  field.clear();
  for (const json::value& entry : value.get_array()) {
    assignMembers(field.emplace_back(), key, entry.is_object() ? entry.get_object() : json::object{{"path", entry}});
    if (field.back().path.empty()) refuse(key, value, kWanted);
  }
}

/// The key or group that is most like `path`: by its whole name, or else by its last part, as if it were misplaced.
std::string_view nearestKey(std::string_view path) {
  const auto lastPart = [](std::string_view name) { return name.substr(name.rfind('.') + 1); };
  std::pair<size_t, std::string_view> best{SIZE_MAX, {}};
  path = path.substr(0, 200);
  for (const Key& key : kKeys) {
    for (size_t end = 0; end != std::string_view::npos;) {
      const std::string_view name = key.path.substr(0, end = key.path.find('.', end + 1));
      const size_t distance =
          std::min(analysis::editDistance(path, name), 2 * analysis::editDistance(lastPart(path), lastPart(name)) + 3);
      best = std::min(best, {distance, name});
    }
  }
  return best.second;
}

const Key* findKey(std::string_view path) {
  const Key* key = std::ranges::find(kKeys, path, &Key::path);
  return key == std::end(kKeys) ? nullptr : key;
}

bool isGroup(const std::string& path) {
  return path.empty() || std::ranges::any_of(kKeys, [&](const Key& key) { return key.path.starts_with(path + '.'); });
}

void set(Configuration& configuration, const Key& key, const json::value& value) {
  std::visit([&](auto field) { assign(configuration.*field, key, value); }, key.field);
}

/// With `ignored`, follows GPU Ocelot: unknown keys are listed there, and a tool's name may stand for its `enabled`.
void apply(Configuration& configuration, const std::string& path, const json::value& value,
           std::vector<std::string>* ignored = nullptr) {
  if (const Key* key = findKey(path)) return set(configuration, *key, value);
  if (const Key* key = findKey(path + ".enabled"); key != nullptr && ignored != nullptr && value.is_bool())
    return set(configuration, *key, value);
  const size_t lastDot = path.rfind('.');
  if (const Key* key = findKey(path.substr(0, lastDot));
      key != nullptr && std::holds_alternative<TraceSettings Configuration::*>(key->field))
    return set(configuration, *key, json::object{{path.substr(lastDot + 1), value}});
  if (!isGroup(path)) {
    if (ignored != nullptr) return ignored->push_back(path);
    throw Error(fmt::format("unknown key {}; the nearest valid one is {}", path, nearestKey(path)));
  }
  if (!value.is_object()) {
    throw Error(fmt::format("{} must be an object, not {}{}", path.empty() ? "the configuration" : path,
                            json::serialize(value),
                            findKey(path + ".enabled") != nullptr ? "; set " + path + ".enabled" : ""));
  }
  for (const auto& member : value.get_object())
    apply(configuration, (path.empty() ? "" : path + '.') + std::string(member.key()), member.value(), ignored);
}

void applyDocument(Configuration& configuration, const json::value& document, const std::string& origin,
                   std::vector<std::string>* ignored = nullptr) {
  try {
    apply(configuration, "", document, ignored);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", origin, error.what()));
  }
}

/// Other tools use the name `configure.json` too, and their files need not even be JSON.
bool isAnotherTools(const std::string& text, const std::string& path) {
  try {
    const json::value document = parseDocument(text, Dialect::Json, path);
    const json::object* members = document.if_object();
    const auto isOurs = [](const json::key_value_pair& member) {
      const std::string name(member.key());
      return !name.empty() && (isGroup(name) || findKey(name) != nullptr);
    };
    return members == nullptr || (!members->empty() && std::ranges::none_of(*members, isOurs));
  } catch (const Error&) {
    const auto isMentioned = [&](const Key& key) {
      return text.find(key.path.substr(0, key.path.find('.'))) != std::string::npos;
    };
    return text.find('\0') == std::string::npos && std::ranges::none_of(kKeys, isMentioned);
  }
}

void read(Loaded& loaded, const std::string& path, const std::string& text) {
  loaded.path = path;
  if (!path.ends_with(".ocelot")) return applyJson(loaded.configuration, text, path);
  std::vector<std::string> ignored;
  applyDocument(loaded.configuration, parseDocument(text, Dialect::Ocelot, path), path, &ignored);
  if (!ignored.empty())
    loaded.notes.push_back(fmt::format("note: {} has keys that mean nothing here: {}", path, fmt::join(ignored, ", ")));
}

json::value toDocument(const Configuration& configuration) {
  json::value root = json::object{};
  for (const Key& key : kKeys) {
    json::value* at = &root;
    for (std::string_view rest = key.path; !rest.empty();) {
      const std::string_view name = rest.substr(0, rest.find('.'));
      rest.remove_prefix(std::min(rest.size(), name.size() + 1));
      at = &(at->is_object() ? at->get_object() : at->emplace_object())[name];
    }
    std::visit([&](auto field) { *at = json::value_from(configuration.*field); }, key.field);
    if (*at == json::value_from(TraceSettings{})) *at = false;
  }
  return root;
}

}  // namespace

void setKey(Configuration& configuration, std::string_view key, std::string_view text) {
  json::error_code error;
  const json::value value = json::parse(text, error);
  const Key* known = findKey(key);
  const bool wantsText = known != nullptr && std::holds_alternative<std::string Configuration::*>(known->field);
  apply(configuration, std::string(key), error || (wantsText && !value.is_string()) ? json::value(text) : value);
}

void applyJson(Configuration& configuration, std::string_view text, const std::string& origin) {
  applyDocument(configuration, parseDocument(text, Dialect::Json, origin), origin);
}

std::string toJson(const Configuration& configuration) { return analysis::indentedJson(toDocument(configuration)); }

std::string toSettings(const Configuration& configuration) { return json::serialize(toDocument(configuration)); }

Configuration fromSettings(std::string_view text, const std::string& origin) {
  Configuration configuration;
  applyDocument(configuration, parseDocument(text, Dialect::Settings, origin), origin);
  return configuration;
}

Loaded load(std::string path) {
  if (const char* named = std::getenv("CUDAEMU_CONFIG"); path.empty() && named != nullptr) path = named;
  Loaded loaded;
  if (!path.empty()) {
    read(loaded, path, readFile(path, kLargestFile));
    return loaded;
  }
  for (const std::string found : {"configure.json", "configure.ocelot"}) {
    if (access(found.c_str(), F_OK) != 0) continue;
    const std::string text = readFile(found, kLargestFile);
    if (found.ends_with(".json") && isAnotherTools(text, found)) {
      loaded.notes.push_back("note: " + found + " has none of our keys, so it is taken for another tool's and ignored");
      continue;
    }
    read(loaded, found, text);
    break;
  }
  return loaded;
}

}  // namespace cudaemu::config
