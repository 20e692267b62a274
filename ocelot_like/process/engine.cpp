#include "ocelot_like/process/engine.h"

#include <fmt/core.h>

#include <filesystem>

#include "emulator/execution/instruction_set.h"
#include "emulator/jit/jit.h"
#include "ocelot_like/process/library_folder.h"

namespace cudaemu::process {

std::unique_ptr<emulator::Engine> makeEngine(const config::Configuration& configuration,
                                             analysis::Collector& collector) {
  if (configuration.engine == "interpreter") return nullptr;
  std::error_code ignored;
  const std::filesystem::path module = libraryFolder() / "cudaemu/jit.so";
  const bool isEager = configuration.engine == "jit";
  const auto lack = [&](std::string_view what) {
    if (isEager) throw config::Error(fmt::format("the engine jit needs {}", what));
    return nullptr;
  };
  if (!std::filesystem::exists(module, ignored))
    return lack(fmt::format("{}, which is built only where LLVM 19 or later is installed", module.string()));
  if (configuration.simd == "portable" || !__builtin_cpu_supports("x86-64-v3")) return lack("AVX2");
  emulator::jit::Options options{module, isEager, configuration.simd != "avx2"};
  options.sharesCores = configuration.workers == 0;
  if (isEager) {
    options.onFailure = [&collector](const std::string& why) {
      collector.addIncomplete(
          fmt::format("the JIT failed, so the interpreter ran in its place: {}; use --engine auto", why));
    };
  }
  const char* log = std::getenv("CUDAEMU_JIT_LOG");  // For contributors; see CONTRIBUTING.md.
  const auto print = [](const std::string& text) { std::fputs(text.c_str(), stderr); };
  if (log != nullptr)
    options.onCoverage = [print](const emulator::jit::Coverage& coverage) { print(toText(coverage)); };
  if (log != nullptr && std::string_view(log) == "ir") options.onIr = print;
  return emulator::jit::makeEngine(std::move(options));
}

}  // namespace cudaemu::process
