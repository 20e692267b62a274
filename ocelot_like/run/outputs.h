#pragma once

#include "analysis/findings/report.h"
#include "ocelot_like/config/configuration.h"

// What a run does for its traces, profile and plugins before it starts, and says of them at its end.

namespace cudaemu::run {

/// Each format's name in `--trace`, and its key.
inline constexpr std::array<std::pair<std::string_view, config::TraceSettings config::Configuration::*>, 3>
    kTraceFormats{{
        {"macsim", &config::Configuration::macsimTrace},
        {"macsim-nvbit", &config::Configuration::macsimNvbitTrace},
        {"accelsim", &config::Configuration::accelSimTrace},
    }};

/// Lets processes that share a configuration write different files.
std::string expandPlaceholders(std::string_view name);

/// Makes the paths absolute, since programs change their working folders; makes the trace folders; and loads the
/// plugins. Throws Error if any of that cannot be done.
void prepareOutputs(config::Configuration& configuration);

/// Prints the profile, and names each trace that was asked for and not written.
void sayMeasurements(const config::Configuration& configuration, const analysis::Report& report);

}  // namespace cudaemu::run
