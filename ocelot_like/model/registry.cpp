#include "ocelot_like/model/registry.h"

#include <algorithm>

#include <fmt/core.h>

#include "analysis/source/names.h"
#include "ocelot_like/model/process.h"
#include "ptx/error.h"
#include "ptx/fatbin.h"
#include "ptx/parser/parser.h"

namespace cudaemu::model {

void FatBinary::parse(const char* wanted) {
  const auto giveUp = [&](cudaError_t error, std::string_view why) {
    Process::get().collector().addIncomplete(fmt::format("cannot load {}: {}", analysis::demangle(wanted), why));
    fail(error);
  };
  try {
    const auto entries =
        ptx::readFatbin({static_cast<const std::byte*>(fatbin_), std::max<size_t>(ptx::fatbinSize(fatbin_), 16)});
    const ptx::FatbinEntry* entry = ptx::choosePtx(entries, 90);
    if (entry == nullptr)
      giveUp(cudaErrorNoKernelImageForDevice,
             "the program holds only GPU machine code for it; build with -arch=sm_90, which keeps the PTX");
    const auto has = [&](std::string_view option) {
      return entry->assemblerOptions.find(option) != std::string_view::npos;
    };
    options_.fuseMultiplyAdd = !has("-O0") && !has("fmad false") && !has("fmad=false");
    module_ = std::make_shared<const ptx::Module>(ptx::parse(entry->unpack()));
  } catch (const ptx::SyntaxError& error) {
    giveUp(cudaErrorInvalidPtx, fmt::format("its PTX is broken at {}", error.what()));
  } catch (const ptx::Error& error) {
    giveUp(cudaErrorInvalidKernelImage, error.what());
  }
}

emulator::Image& FatBinary::imageOn(Context& context, const char* wanted) {
  const std::scoped_lock lock(mutex_);
  if (!module_) parse(wanted);
  auto& image = images_[context.device.ordinal];
  if (!image) image = std::make_shared<emulator::Image>(context.device, module_, options_);
  return *image;
}

Registry& Registry::get() {
  static Registry& registry = *new Registry;
  return registry;
}

FatBinary& Registry::addBinary(const void* fatbin) {
  const std::scoped_lock lock(mutex_);
  return binaries_.emplace_back(fatbin);
}

void Registry::addSymbol(const void* hostAddress, Symbol symbol) {
  const std::scoped_lock lock(mutex_);
  symbols_.insert_or_assign(hostAddress, symbol);
}

Registry::Symbol Registry::find(const void* hostAddress, cudaError_t error) {
  const std::scoped_lock lock(mutex_);
  const auto found = symbols_.find(hostAddress);
  require(found != symbols_.end(), error);
  return found->second;
}

}  // namespace cudaemu::model
