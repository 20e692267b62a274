// `cudaemu nvcc`: rewrites nvcc's arguments so that the program holds PTX and line information.

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "ocelot_like/launcher/system.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::launcher {
namespace {

/// The oldest target of CUDA 13, which also dropped the `cudaThread` functions.
constexpr int kOldestInCuda13 = 75;

class Rewriter {
 public:
  explicit Rewriter(int oldestTarget) : oldest_(oldestTarget) {}

  Arguments rewrite(const Arguments& given) {
    for (size_t n = 0; n < given.size(); ++n) {
      const auto valueOf = [&](const std::string& brief, const std::string& full) -> std::optional<std::string> {
        const std::string& word = given[n];
        if ((word == brief || word == full) && n + 1 < given.size()) return raised(given[++n]);
        if (word.starts_with(brief + '=') || word.starts_with(full + '='))
          return raised(word.substr(word.find('=') + 1));
        return std::nullopt;
      };
      if (const auto architecture = valueOf("-arch", "--gpu-architecture")) {
        architecture_ = *architecture == "native" ? "sm_90" : *architecture;
        result_.push_back("-arch=" + architecture_);
      } else if (const auto code = valueOf("-code", "--gpu-code")) {
        hasCode_ = true;
        result_.push_back("-code=" + *code);
      } else if (const auto pair = valueOf("-gencode", "--generate-code")) {
        result_.push_back("-gencode=" + *pair);
        if (const std::string target = targetIn(*pair); !target.empty())
          ptx_.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", target));
      } else {
        result_.push_back(given[n]);
        if (given[n].starts_with("-X") && given[n].find('=') == std::string::npos && n + 1 < given.size())
          result_.push_back(given[++n]);
      }
    }
    addMissing();
    return result_;
  }

 private:
  /// "90a" for "arch=compute_90a,code=sm_90a".
  static std::string targetIn(const std::string& value) {
    const size_t start = value.find('_', value.starts_with("code=") ? value.find("arch=") : 0);
    return start == std::string::npos ? "" : value.substr(start + 1, value.find(',', start) - start - 1);
  }

  std::string raised(std::string value) {
    for (int old = 10; old < oldest_; ++old) {
      const std::string number = fmt::format("_{}", old);
      for (size_t at = 0; (at = value.find(number, at)) != std::string::npos; ++at) {
        if (std::isdigit(static_cast<uint8_t>(value[at + number.size()])) != 0) continue;
        value.replace(at, number.size(), fmt::format("_{}", oldest_));
        if (!std::exchange(hasRaised_, true))
          run::say(fmt::format("note: this nvcc has dropped sm_{}, so it builds for sm_{}", old, oldest_));
      }
    }
    return value;
  }

  bool has(std::initializer_list<std::string_view> spellings) const {
    return std::ranges::find_first_of(result_, spellings) != result_.end();
  }

  void addMissing() {
    if (hasCode_ && !targetIn(architecture_).empty()) ptx_.push_back("-code=compute_" + targetIn(architecture_));
    // These outputs hold one target, and PTX of their own with `-lineinfo`.
    if (!has({"-cubin", "--cubin", "-ptx", "--ptx", "-ltoir", "--ltoir"}))
      result_.insert(result_.end(), ptx_.begin(), ptx_.end());
    if (!has({"-G", "--device-debug", "-lineinfo", "--generate-line-info"})) result_.emplace_back("-lineinfo");
    if (!has({"-g", "--debug"})) result_.emplace_back("-g");
    if (oldest_ >= kOldestInCuda13) {
      result_.insert(
          result_.end(),
          {"-DcudaThreadSynchronize=cudaDeviceSynchronize", "-DcudaThreadExit=cudaDeviceReset",
           "-DcudaThreadSetLimit=cudaDeviceSetLimit", "-DcudaThreadGetLimit=cudaDeviceGetLimit",
           "-DcudaThreadSetCacheConfig=cudaDeviceSetCacheConfig", "-DcudaThreadGetCacheConfig=cudaDeviceGetCacheConfig",
           "-DcudaProfilerInitialize(...)=cudaSuccess"});
    }
    // It comes with the driver, so a machine with no GPU has only ours.
    if (has({"-lnvidia-ml"})) result_.push_back("-L" + (libraryFolder() / "cudaemu").string());
    if (has({"-lcudaemu"})) {
      const std::string folder = libraryFolder();
      result_.insert(result_.end(), {"-L" + folder, "-Xlinker", fmt::format("\"-rpath={}\"", folder)});
    }
  }

  int oldest_;
  Arguments result_;
  Arguments ptx_;
  std::string architecture_;
  bool hasCode_ = false;
  bool hasRaised_ = false;
};

int oldestTargetOf(const std::string& nvcc) {
  const std::string targets = outputOf({nvcc, "--list-gpu-arch"});
  const size_t first = targets.find('_');
  return first == std::string::npos ? 0 : static_cast<int>(std::strtol(&targets[first + 1], nullptr, 10));
}

}  // namespace

int compile(const Arguments& arguments) {
  setenv(run::kNvccWrapperVariable, "", 1);
  const std::string nvcc = findNvcc();
  if (nvcc.find('/') != std::string::npos && !std::filesystem::exists(nvcc))
    throw config::Error(fmt::format("there is no {}; put nvcc on the path, or name it in $CUDAEMU_NVCC", nvcc));
  Arguments command = Rewriter(oldestTargetOf(nvcc)).rewrite(arguments);
  command.insert(command.begin(), nvcc);
  // NVIDIA's wheels keep the runtime where their nvcc does not look.
  const std::filesystem::path beside = std::filesystem::path(nvcc).parent_path().parent_path() / "lib";
  if (exists(beside / "libcudart_static.a")) command.push_back("-L" + beside.string());
  execute(std::move(command));
}

}  // namespace cudaemu::launcher
