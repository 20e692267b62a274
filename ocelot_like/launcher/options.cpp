#include "ocelot_like/launcher/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>
#include <sstream>
#include <utility>

#include "analysis/findings/text.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/outputs.h"
#include "ocelot_like/run/stale_reports.h"

namespace cudaemu::launcher {
namespace {

/// An option that stands for one configuration key. One with no value sets the key to true.
struct Option {
  const char* name;
  const char* value;
  const char* key;
  const char* help;
};

// clang-format off
constexpr Option kOptions[] = {
    {"config", "FILE", nullptr, "configuration file"},
    {"engine", "auto|interpreter|jit", "executive.engine", "how kernels are run"},
    {"checks", "LIST", nullptr, "default, none, or any of memory,init,leak,shared-race,global-race,stream-race,host-race,sync,api,float"},
    {"check-kernels", "REGEX", "trace.checkKernels", "check only the kernels whose names match"},
    {"check-launches", "N", "trace.checkLaunches", "check only each kernel's first N launches"},
    {"kernel-timeout", "SECONDS", "executive.kernelTimeout", "end a longer launch, and make the run incomplete"},
    {"time-limit", "SECONDS", "executive.timeLimit", "end the run then, with its findings so far and where the time went"},
    {"report", "FILE", nullptr, "write a .json, .sarif, .html or JUnit .xml report; may be repeated"},
    {"suppressions", "FILE", nullptr, "hide the findings that the file names; may be repeated"},
    {"write-suppressions", "FILE", nullptr, "for `report`: write suppressions that hide all that it holds"},
    {"source-root", "DIR", "report.sourceRoot", "what paths in reports are relative to (the Git checkout)"},
    {"fail-on", "error|warning", "report.failOn", "the least severity that fails the run"},
    {"error-exitcode", "N", "report.errorExitCode", "exit status after a finding (66)"},
    {"incomplete-exitcode", "N", "report.incompleteExitCode", "exit status of an incomplete run (69)"},
    {"require-launch", nullptr, "report.requireLaunch", "a run with no launch is incomplete"},
    {"show-known", nullptr, "report.showKnown", "also show the known findings inside libraries, with their reasons"},
    {"quiet", nullptr, "report.quiet", "print no progress and no closing line"},
    {"device", "NAME", "executive.device", "the GPU whose limits are reported and enforced"},
    {"trace", "macsim|macsim-nvbit|accelsim", nullptr, "write a simulator trace; checks are off unless --checks is given"},
    {"trace-dir", "DIR", nullptr, "where traces go (traces)"},
    {"profile", nullptr, "trace.profiler.enabled", "counts for each kernel and source line"},
    {"threads", "N", "executive.workerThreadLimit", "workers (all cores)"},
    {"seed", "N", "executive.seed", "order of blocks and warps"},
    {"schedules", "N", "executive.schedules", "run the program under up to N schedules, and merge the findings (1)"},
    {"set", "KEY=VALUE", nullptr, "any configuration key"},
};
// clang-format on

void applyChecks(config::Configuration& configuration, const std::string& list) {
  const std::set<std::string> defaults{"memory",      "init",      "shared-race", "global-race",
                                       "stream-race", "host-race", "sync",        "api"};
  if (list.empty()) throw config::Error("--checks has an empty list; to check nothing, give it 'none'");
  std::set<std::string> chosen;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    if (word == "default") {
      chosen.insert(defaults.begin(), defaults.end());
    } else if (word == "leak" || word == "float" || defaults.contains(word)) {
      chosen.insert(word);
    } else if (word != "none") {
      throw config::Error(fmt::format("--checks has no check named '{}'; see cudaemu --help", word));
    }
  }
  configuration.checkMemory = chosen.contains("memory");
  configuration.checkInitialization = chosen.contains("init");
  configuration.checkLeaks = chosen.contains("leak");
  configuration.sharedRaces = chosen.contains("shared-race");
  configuration.globalRaces = chosen.contains("global-race");
  configuration.streamRaces = chosen.contains("stream-race");
  configuration.hostRaces = chosen.contains("host-race");
  configuration.detectRaces =
      configuration.hostRaces || configuration.sharedRaces || configuration.globalRaces || configuration.streamRaces;
  configuration.checkSynchronisation = chosen.contains("sync");
  configuration.checkApi = chosen.contains("api");
  configuration.checkFloats = chosen.contains("float");
}

void applyTrace(config::Configuration& configuration, const std::string& name) {
  for (const auto& [format, field] : run::kTraceFormats) {
    if (format != name) continue;
    (configuration.*field).enabled = true;
    return;
  }
  throw config::Error(fmt::format("--trace takes macsim, macsim-nvbit or accelsim, not '{}'", name));
}

void apply(config::Configuration& configuration, const std::string& name, const std::string& value) {
  if (name == "checks") return applyChecks(configuration, value);
  if (name == "report") return configuration.reportFiles.push_back(value);
  if (name == "suppressions") return configuration.suppressions.push_back(value);
  if (name == "trace") return applyTrace(configuration, value);
  if (name == "trace-dir") {
    for (const auto& [format, field] : run::kTraceFormats) (configuration.*field).folder = value;
    return;
  }
  if (name == "set") {
    const size_t equals = value.find('=');
    if (equals == std::string::npos) throw config::Error(fmt::format("--set takes KEY=VALUE, not '{}'", value));
    return config::setKey(configuration, value.substr(0, equals), value.substr(equals + 1));
  }
  const Option& option = *std::ranges::find_if(kOptions, [&](const Option& each) { return each.name == name; });
  try {
    if (option.key != nullptr) config::setKey(configuration, option.key, option.value == nullptr ? "true" : value);
  } catch (const config::Error& error) {
    throw config::Error(fmt::format("--{}: {}", name, error.what()));
  }
}

/// A launcher under another starts from the outer one's settings, less those about the run as a whole.
config::Loaded loadConfiguration(const std::string& path) {
  const char* inherited = std::getenv(run::kSettingsVariable);
  if (inherited == nullptr || !path.empty()) return config::load(path);
  config::Loaded loaded{config::fromSettings(inherited, run::kSettingsVariable)};
  loaded.configuration.reportFiles.clear();
  loaded.configuration.requireLaunch = false;
  return loaded;
}

/// Takes `--name`, `--name=value` or `--name value` from the front.
std::pair<std::string, std::string> takeOption(std::span<const std::string>& rest) {
  const std::string word = std::exchange(rest, rest.subspan(1))[0];
  const std::string name = word.substr(0, word.find('='));
  const auto refusal = [&](std::string_view why) {
    return config::Error(fmt::format("'{}' {}; see cudaemu --help", name, why));
  };
  const auto* option =
      std::ranges::find(kOptions, name, [](const Option& each) { return std::string("--") + each.name; });
  if (option == std::end(kOptions)) throw refusal("is not an option");
  if (option->value == nullptr && name != word) throw refusal("takes no value");
  if (option->value == nullptr) return {option->name, ""};
  if (word.size() > name.size() + 1) return {option->name, word.substr(name.size() + 1)};
  if (name != word || rest.empty() || rest[0].starts_with("--")) throw refusal("needs a value");
  return {option->name, std::exchange(rest, rest.subspan(1))[0]};
}

}  // namespace

Arguments Invocation::valuesOf(std::string_view option) const {
  Arguments values;
  for (const auto& [name, value] : given) {
    if (name == option) values.push_back(value);
  }
  return values;
}

Invocation parseOptions(const Arguments& arguments, Operands operands) {
  Invocation invocation;
  for (std::span rest(arguments); !rest.empty();) {
    if (rest[0] != "--" && rest[0].starts_with('-') && rest[0] != "-") {
      invocation.given.push_back(takeOption(rest));
    } else if (rest[0] != "--" && operands == Operands::Files) {
      invocation.command.push_back(std::exchange(rest, rest.subspan(1))[0]);
    } else {
      invocation.command.insert(invocation.command.end(), rest.begin() + (rest[0] == "--" ? 1 : 0), rest.end());
      break;
    }
  }
  if (operands != Operands::Files && !invocation.valuesOf("write-suppressions").empty())
    throw config::Error("--write-suppressions is for `cudaemu report`; run with --report FILE.json first");
  const Arguments files = invocation.valuesOf("config");
  invocation.loaded = loadConfiguration(files.empty() ? "" : files.back());
  for (const std::string& note : invocation.loaded.notes) run::say(note);
  if (!invocation.valuesOf("trace").empty()) applyChecks(invocation.loaded.configuration, "none");
  for (const auto& [name, value] : invocation.given) apply(invocation.loaded.configuration, name, value);
  return invocation;
}

Arguments reportsAskedFor(const Arguments& arguments, Operands operands) {
  const auto valuesOf = [&](const std::string& option) {
    Arguments values;
    for (auto word = arguments.begin(); word != arguments.end() && *word != "--"; ++word) {
      if (*word == option && word + 1 != arguments.end()) values.push_back(word[1]);
      if (word->starts_with(option + '=')) values.push_back(word->substr(option.size() + 1));
    }
    return values;
  };
  Arguments names = valuesOf("--report");
  if (operands == Operands::Files) {  // An output may be an input too.
    const Arguments apart = names;
    std::erase_if(names, [&](const std::string& name) {
      std::error_code ignored;
      const auto isIt = [&](const std::string& word) { return std::filesystem::equivalent(word, name, ignored); };
      const auto joined = std::ranges::count(arguments, "--report=" + name);
      return std::ranges::count_if(arguments, isIt) + joined > std::ranges::count_if(apart, isIt);
    });
    return names;
  }
  for (const std::string& setting : valuesOf("--set"))
    std::ranges::copy(run::reportsNamedIn(setting), std::back_inserter(names));
  const Arguments files = valuesOf("--config");
  if (!files.empty() || std::getenv(run::kSettingsVariable) == nullptr)
    std::ranges::copy(run::configuredReports(files.empty() ? "" : files.back()), std::back_inserter(names));
  return names;
}

std::string describeOptions() {
  std::string text = "Options:\n";
  for (const Option& option : kOptions) {
    const std::string usage = fmt::format("--{} {}", option.name, option.value == nullptr ? "" : option.value);
    text += fmt::format("  {:36} {}\n", usage, option.help);
  }
  return text;
}

int showConfiguration(const Arguments& arguments) {
  const auto [loaded, command, given] = parseOptions(arguments);
  if (!command.empty()) throw config::Error(fmt::format("config takes only options, not '{}'", command[0]));
  const char* otherwise = std::getenv(run::kSettingsVariable) == nullptr ? "the defaults" : "the outer launcher";
  fmt::print("// From {}{}.\n{}",
             loaded.path.empty() ? otherwise : analysis::printable(std::filesystem::absolute(loaded.path).string()),
             arguments.empty() ? "" : " and the options", toJson(loaded.configuration));
  return 0;
}

}  // namespace cudaemu::launcher
