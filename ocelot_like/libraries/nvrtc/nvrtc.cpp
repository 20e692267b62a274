// NVRTC compiles as it is asked, with line information. Where it would give a cubin, the program gets the PTX that the
// cubin was made from, which every loader of modules takes as well.

#include <nvrtc.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "ocelot_like/libraries/nvrtc/sources.h"
#include "ocelot_like/loader/interpose.h"
#include "ocelot_like/loader/machine_code.h"

namespace cudaemu::nvrtc {
namespace {

constinit struct {
  decltype(&nvrtcCreateProgram) create;
  decltype(&nvrtcDestroyProgram) destroy;
  decltype(&nvrtcCompileProgram) compile;
  decltype(&nvrtcGetCUBINSize) cubinSize;
  decltype(&nvrtcGetCUBIN) cubin;
  decltype(&nvrtcGetPTXSize) ptxSize;
  decltype(&nvrtcGetPTX) ptx;
} theirs{};

constinit std::mutex sourcesMutex;

std::map<nvrtcProgram, std::vector<Source>>& sourcesByProgram() {
  static auto& only = *new std::map<nvrtcProgram, std::vector<Source>>;
  return only;
}

nvrtcResult create(nvrtcProgram* program, const char* text, const char* name, int headerCount,
                   const char* const* headers, const char* const* headerNames) {
  const nvrtcResult result = theirs.create(program, text, name, headerCount, headers, headerNames);
  if (result != NVRTC_SUCCESS || text == nullptr) return result;
  std::vector<Source> sources{{name == nullptr || *name == 0 ? "default_program" : name, text}};
  for (int n = 0; n < headerCount; ++n) {
    if (headerNames[n] != nullptr && headers[n] != nullptr) sources.push_back({headerNames[n], headers[n]});
  }
  const std::scoped_lock lock(sourcesMutex);
  sourcesByProgram()[*program] = std::move(sources);
  return result;
}

nvrtcResult destroy(nvrtcProgram* program) {
  if (const std::scoped_lock lock(sourcesMutex); program != nullptr) sourcesByProgram().erase(*program);
  return theirs.destroy(program);
}

nvrtcResult compile(nvrtcProgram program, int count, const char* const* options) {
  if (count < 0 || (count > 0 && options == nullptr)) return theirs.compile(program, count, options);
  std::vector<const char*> all(options, options + count);
  const auto givesLines = [](const char* option) {
    const std::string_view text = option == nullptr ? "" : option;
    return text == "-G" || text == "--device-debug" || text == "-lineinfo" || text == "--generate-line-info";
  };
  if (std::ranges::none_of(all, givesLines)) all.push_back("-lineinfo");
  return theirs.compile(program, static_cast<int>(all.size()), all.data());
}

using SizeGetter = nvrtcResult (*)(nvrtcProgram, size_t*);
using BytesGetter = nvrtcResult (*)(nvrtcProgram, char*);

std::string fetch(nvrtcProgram program, SizeGetter sizeOf, BytesGetter copy) {
  size_t size = 0;
  std::string bytes(sizeOf(program, &size) == NVRTC_SUCCESS ? size : 0, 0);
  if (!bytes.empty()) copy(program, bytes.data());
  return bytes;
}

std::string ptxOf(nvrtcProgram program) {
  const std::string text = fetch(program, theirs.ptxSize, theirs.ptx).c_str();
  const std::scoped_lock lock(sourcesMutex);
  return text.empty() ? text : withSavedSources(text, sourcesByProgram()[program]);
}

/// Empty if there is no cubin, as for a virtual architecture.
std::string standInFor(nvrtcProgram program) {
  const auto code = loader::MachineCode::inCubin(fetch(program, theirs.cubinSize, theirs.cubin));
  return code ? ptxOf(program) + code->asComments() : "";
}

nvrtcResult giveSize(const std::string& text, SizeGetter otherwise, nvrtcProgram program, size_t* size) {
  if (text.empty() || size == nullptr) return otherwise(program, size);
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult giveText(const std::string& text, BytesGetter otherwise, nvrtcProgram program, char* to) {
  if (text.empty() || to == nullptr) return otherwise(program, to);
  std::copy_n(text.c_str(), text.size() + 1, to);
  return NVRTC_SUCCESS;
}

}  // namespace

void intercept(loader::Export& function) {
  function.take("nvrtcCreateProgram", theirs.create, create);
  function.take("nvrtcDestroyProgram", theirs.destroy, destroy);
  function.take("nvrtcCompileProgram", theirs.compile, compile);
  function.take("nvrtcGetCUBINSize", theirs.cubinSize, [](nvrtcProgram program, size_t* size) {
    return giveSize(standInFor(program), theirs.cubinSize, program, size);
  });
  function.take("nvrtcGetCUBIN", theirs.cubin, [](nvrtcProgram program, char* to) {
    return giveText(standInFor(program), theirs.cubin, program, to);
  });
  function.take("nvrtcGetPTXSize", theirs.ptxSize, [](nvrtcProgram program, size_t* size) {
    return giveSize(ptxOf(program), theirs.ptxSize, program, size);
  });
  function.take("nvrtcGetPTX", theirs.ptx,
                [](nvrtcProgram program, char* to) { return giveText(ptxOf(program), theirs.ptx, program, to); });
}

}  // namespace cudaemu::nvrtc
