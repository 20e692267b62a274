// `cudaemu doctor`: checks the installation, or says whether a program can run and what would mend it.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "analysis/findings/text.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/launcher/options.h"
#include "ocelot_like/launcher/system.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/loader/libraries.h"
#include "ocelot_like/process/blas.h"
#include "ptx/ir/error.h"
#include "ptx/parser/parser.h"

namespace cudaemu::launcher {
namespace {

constexpr size_t kFatbinHeaderSize = 16;

class Checklist {
 public:
  void need(bool holds, std::string_view good, std::string_view bad) {
    isHealthy_ = isHealthy_ && holds;
    print(holds ? "ok" : "problem", holds ? good : bad);
  }
  static void want(bool holds, std::string_view good, std::string_view bad) {
    print(holds ? "ok" : "note", holds ? good : bad);
  }
  bool isHealthy() const { return isHealthy_; }

 private:
  static void print(std::string_view verdict, std::string_view text) {
    fmt::print("{:9}{}\n", verdict, analysis::printable(text));
  }

  bool isHealthy_ = true;
};

struct DeviceCode {
  unsigned architecture;  ///< The device's.
  size_t kernels = 0;
  size_t fatbinsWithoutPtx = 0;
  bool hasLines = true;
  std::set<std::string> refusals{};
  std::set<std::string> substitutions{};

  void addPtx(const std::string& text, const ptx::FatbinEntry* cubin) {
    const ptx::Target target = ptx::Target::of(ptx::parseHeader(text).targets);
    if (std::string why = loader::whyNotLoadable(target, architecture); !why.empty())
      return void(refusals.insert(std::move(why)));
    const ptx::Module module = ptx::parse(text);
    const auto count = static_cast<size_t>(
        std::ranges::count_if(module.functions, [](const auto& f) { return f.isKernel && f.hasBody; }));
    kernels += count;
    hasLines = hasLines && (count == 0 || !module.files.empty());
    if (count == 0 || cubin == nullptr || !cubin->target.loadsOn(architecture) || cubin->target <= target) return;
    substitutions.insert(
        fmt::format("its PTX for {0} runs in place of its machine code for {1}; if the two differ, "
                    "build it with -arch={1}",
                    target.name(), cubin->target.name()));
  }

  void add(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const std::vector<ptx::FatbinEntry> entries = ptx::readFatbin(bytes);
      const std::vector<std::string> texts = loader::ptxIn(entries, architecture);
      if (texts.empty() && !entries.empty()) ++fatbinsWithoutPtx;
      for (const std::string& text : texts)
        addPtx(text, ptx::choose(entries, ptx::FatbinEntry::Kind::Cubin, architecture));
      bytes = bytes.subspan(std::max(ptx::fatbinSize(bytes.data()), kFatbinHeaderSize));
      bytes = {std::ranges::find_if(bytes, [](std::byte byte) { return byte != std::byte{0}; }), bytes.end()};
    }
  }
};

void checkInstallation(Checklist& list) {
  const std::string library = libraryFolder() / "libcudaemu.so";
  list.need(access(library.c_str(), R_OK) == 0, "the library is " + library,
            library + " is missing; install cudaemu again");
  const std::string nvcc = findNvcc();
  Checklist::want(access(nvcc.c_str(), X_OK) == 0, "nvcc is " + nvcc,
                  "there is no nvcc; put the CUDA toolkit on the path to build programs");
  Checklist::want(exists(libraryFolder() / "cudaemu/jit.so"), "the JIT is there",
                  "this build has no JIT, so kernels are interpreted; it needs LLVM 19 or later");
  Checklist::want(process::findBlasRoutine("sgemm_") != nullptr, "OpenBLAS is there for cuBLAS and cuSOLVER",
                  "cuBLAS and cuSOLVER calls will fail; install OpenBLAS");
}

void checkProgram(Checklist& list, const std::string& path, std::string_view preset) {
  const loader::ElfFile file(path.c_str());
  if (!file.isValid()) throw config::Error(fmt::format("{} cannot be read as a 64-bit ELF program or library", path));
  list.need(!file.sections(".dynamic").empty(), "it is linked dynamically",
            "it is linked statically; build it without -static");
  list.need(!file.hidesRuntime(), "its calls can be redirected",
            "it holds NVIDIA's runtime without symbols; do not strip it, or build it with -cudart shared");
  for (const std::string_view name : file.libraries()) {
    if (loader::isClosedLibrary(name))
      list.need(false, "", fmt::format("it needs {}, a closed library of NVIDIA's whose calls cannot run here", name));
  }
  // Under -rdc the first section holds the files' PTX, and the second the machine code linked from it.
  auto sections = file.sections("__nv_relfatbin");
  if (sections.empty()) sections = file.sections(".nv_fatbin");
  if (sections.empty())
    return Checklist::want(false, "", "it has no device code of its own; check the libraries that it loads");
  const auto codeFor = [&](unsigned architecture) {
    DeviceCode found{architecture};
    for (const std::span<const char> section : sections) found.add(std::as_bytes(section));
    return found;
  };
  DeviceCode code{};
  try {
    preset = device::Gpu::choose(preset, [&](unsigned architecture) { return codeFor(architecture).refusals.size(); });
    code = codeFor(device::Gpu(preset, 0, 0).architecture());
  } catch (const ptx::Error& error) {
    return list.need(false, "", fmt::format("its device code cannot be read: {}", error.what()));
  }
  for (const std::string& why : code.refusals) list.need(false, "", why);
  for (const std::string& note : code.substitutions) Checklist::want(false, "", note);
  if (code.kernels == 0 && !code.refusals.empty()) return;
  list.need(code.kernels != 0 || code.fatbinsWithoutPtx == 0,
            "it holds PTX for " + analysis::counted(code.kernels, "kernel"),
            "it holds only GPU machine code; build it with -arch=sm_90, or with cudaemu nvcc");
  // nvcc's device link adds one fatbin of machine code to any program.
  if (code.kernels != 0 && code.fatbinsWithoutPtx > 1)
    Checklist::want(false, "",
                    "some of its files hold no PTX, and their kernels cannot run; build each with -arch=sm_90");
  if (code.kernels != 0)
    Checklist::want(code.hasLines, "findings will name kernel lines", "build it with -lineinfo to see kernel lines");
  Checklist::want(!file.sections(".debug_line").empty(), "findings will name host lines",
                  "build it with -g to see host lines");
}

}  // namespace

int doctor(const Arguments& arguments) {
  const auto [loaded, programs, given] = parseOptions(arguments);
  if (programs.size() > 1) throw config::Error("doctor takes one program");
  Checklist list;
  programs.empty() ? checkInstallation(list) : checkProgram(list, programs[0], loaded.configuration.device);
  return list.isHealthy() ? 0 : static_cast<int>(loaded.configuration.incompleteExitCode);
}

}  // namespace cudaemu::launcher
