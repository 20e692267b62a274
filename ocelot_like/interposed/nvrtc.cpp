// NVRTC compiles as it is asked, with line information. Where it would give a cubin, the program gets the PTX that the
// cubin was made from, which every loader of modules takes as well.

#include <algorithm>
#include <vector>

#include "ocelot_like/interposed/interpose.h"

namespace cudaemu::interposed {
namespace {

constinit struct {
  int (*compile)(void*, int, const char* const*);
  int (*cubinSize)(void*, size_t*);
  int (*cubin)(void*, char*);
  int (*ptxSize)(void*, size_t*);
  int (*ptx)(void*, char*);
} nvrtc{};

int compile(void* program, int count, const char* const* options) {
  if (count < 0 || (count > 0 && options == nullptr)) return nvrtc.compile(program, count, options);
  std::vector<const char*> all(options, options + count);
  const auto givesLines = [](const char* option) {
    const std::string_view text = option == nullptr ? "" : option;
    return text == "-G" || text == "--device-debug" || text == "-lineinfo" || text == "--generate-line-info";
  };
  if (std::ranges::none_of(all, givesLines)) all.push_back("-lineinfo");
  return nvrtc.compile(program, static_cast<int>(all.size()), all.data());
}

/// There is none for a virtual architecture.
bool hasCubin(void* program) {
  size_t size = 0;
  return nvrtc.cubinSize(program, &size) == 0 && size != 0;
}

int cubinSize(void* program, size_t* size) {
  return (hasCubin(program) ? nvrtc.ptxSize : nvrtc.cubinSize)(program, size);
}

int cubin(void* program, char* image) { return (hasCubin(program) ? nvrtc.ptx : nvrtc.cubin)(program, image); }

}  // namespace

void wrapNvrtc(Export& function) {
  function.take("nvrtcCompileProgram", nvrtc.compile, compile);
  function.take("nvrtcGetCUBINSize", nvrtc.cubinSize, cubinSize);
  function.take("nvrtcGetCUBIN", nvrtc.cubin, cubin);
  function.take("nvrtcGetPTXSize", nvrtc.ptxSize);
  function.take("nvrtcGetPTX", nvrtc.ptx);
}

}  // namespace cudaemu::interposed
