// NVRTC compiles as it is asked, with line information. Where it would give a cubin, the program gets the PTX that the
// cubin was made from, which every loader of modules takes as well.

#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "ocelot_like/loader/interpose.h"
#include "ocelot_like/loader/machine_code.h"

namespace cudaemu::nvrtc {
namespace {

constinit struct {
  decltype(&nvrtcCompileProgram) compile;
  decltype(&nvrtcGetCUBINSize) cubinSize;
  decltype(&nvrtcGetCUBIN) cubin;
  decltype(&nvrtcGetPTXSize) ptxSize;
  decltype(&nvrtcGetPTX) ptx;
} theirs{};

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

/// Empty if there is no cubin, as for a virtual architecture.
std::string standInFor(nvrtcProgram program) {
  const auto fetch = [&](auto* sizeOf, auto* copy) {
    size_t size = 0;
    std::string bytes(sizeOf(program, &size) == NVRTC_SUCCESS ? size : 0, 0);
    if (!bytes.empty()) copy(program, bytes.data());
    return bytes;
  };
  const auto code = loader::MachineCode::inCubin(fetch(theirs.cubinSize, theirs.cubin));
  return code ? fetch(theirs.ptxSize, theirs.ptx).c_str() + code->asComments() : "";
}

nvrtcResult cubinSize(nvrtcProgram program, size_t* size) {
  const std::string text = standInFor(program);
  if (text.empty() || size == nullptr) return theirs.cubinSize(program, size);
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult cubin(nvrtcProgram program, char* image) {
  const std::string text = standInFor(program);
  if (text.empty() || image == nullptr) return theirs.cubin(program, image);
  std::copy_n(text.c_str(), text.size() + 1, image);
  return NVRTC_SUCCESS;
}

}  // namespace

void intercept(loader::Export& function) {
  function.take("nvrtcCompileProgram", theirs.compile, compile);
  function.take("nvrtcGetCUBINSize", theirs.cubinSize, cubinSize);
  function.take("nvrtcGetCUBIN", theirs.cubin, cubin);
  function.take("nvrtcGetPTXSize", theirs.ptxSize);
  function.take("nvrtcGetPTX", theirs.ptx);
}

}  // namespace cudaemu::nvrtc
