#include "ocelot_like/device/gpu_choice.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>

#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/images.h"
#include "ocelot_like/loader/libraries.h"
#include "ptx/ir/error.h"

namespace cudaemu::device {
namespace {

/// The entries of each fatbin, by the folder of its file.
using FatbinsByFolder = std::map<std::filesystem::path, std::vector<std::vector<ptx::FatbinEntry>>>;

/// NVIDIA's libraries are left out. Their kernels are never run, or hardly by a program that merely loads them.
FatbinsByFolder sortByFolder(std::span<const void* const> fatbins) {
  FatbinsByFolder folders;
  for (const void* fatbin : fatbins) {
    Dl_info place{};
    dladdr(fatbin, &place);
    const std::filesystem::path file(place.dli_fname == nullptr ? "" : place.dli_fname);
    if (loader::findNvidiasLibrary(file.filename().native()) != nullptr) continue;
    try {
      folders[file.parent_path()].push_back(entriesOf(fatbin));
    } catch (const ptx::Error&) {
      continue;  // It is reported if the program comes to need it.
    }
  }
  return folders;
}

/// A folder whose fatbins mostly hold no PTX, as PyTorch's from PyPI, suits no device. So it has no say.
size_t countRefusals(const FatbinsByFolder& folders, unsigned architecture) {
  size_t total = 0;
  for (const auto& [path, fatbins] : folders) {
    size_t withPtx = 0;
    size_t refused = 0;
    for (const std::vector<ptx::FatbinEntry>& entries : fatbins) {
      const ptx::FatbinEntry* chosen = ptx::choose(entries, ptx::FatbinEntry::Kind::Ptx, architecture);
      withPtx += chosen != nullptr ? 1 : 0;
      refused += chosen != nullptr && !chosen->target.loadsOn(architecture) ? 1 : 0;
    }
    if (2 * withPtx >= fatbins.size()) total += refused;
  }
  return total;
}

}  // namespace

std::string_view choosePreset(std::string_view preset, std::span<const void* const> fatbins) {
  std::optional<FatbinsByFolder> folders;
  return Gpu::choose(preset, [&](unsigned architecture) {
    return countRefusals(folders ? *folders : folders.emplace(sortByFolder(fatbins)), architecture);
  });
}

}  // namespace cudaemu::device
