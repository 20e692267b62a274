#pragma once

#include <string>
#include <vector>

// Each takes the words after its name and gives the exit status. Bad usage throws config::Error.

namespace cudaemu::launcher {

using Arguments = std::vector<std::string>;

int run(const Arguments& arguments);
int debug(const Arguments& arguments);
int showPtx(const Arguments& arguments);
int showTrace(const Arguments& arguments);
int mergeReports(const Arguments& arguments);
int build(const Arguments& arguments);
int compile(const Arguments& arguments);
int doctor(const Arguments& arguments);
int showConfiguration(const Arguments& arguments);

}  // namespace cudaemu::launcher
