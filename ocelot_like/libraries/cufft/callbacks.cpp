#include "ocelot_like/libraries/cufft/callbacks.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <nvJitLink.h>

#include <filesystem>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/toolkit.h"

namespace cudaemu::cufft {
namespace {

constexpr unsigned kThreads = 256;

/// What a kernel is given. Thread n has element n of `packed`, and finds its offset in `data` from the dimensions.
struct Walk {
  struct Axis {
    uint64_t size = 1;
    uint64_t step = 0;
  };

  uint64_t data;
  void* callerInfo;
  uint64_t packed = 0;
  uint64_t count = 1;
  std::array<Axis, 4> axes{};  ///< The innermost first.
};

std::string kernelNameOf(const Callback& callback) { return "cufft_" + callback.name; }

std::string kernelFor(const Callback& callback) {
  const bool stores = callback.stores;
  const libraries::Element type = callback.type;
  const bool isSingle = type.real().letter == 's';
  const char* mangled = type.isComplex() ? (isSingle ? "6float2" : "7double2") : (isSingle ? "f" : "d");
  const std::string value = type.isComplex() ? fmt::format(".param .align {0} .b8 value[{0}]", type.bytes())
                                             : fmt::format(".param .b{} value", 8 * type.bytes());
  const std::string name = fmt::format("_Z{}{}Pvy{}S_S_", callback.name.size(), callback.name, stores ? mangled : "");
  std::string offset;
  for (size_t at = offsetof(Walk, axes); at < sizeof(Walk); at += sizeof(Walk::Axis)) {
    offset += fmt::format(
        "ld.param.u64 %size, [walk+{}]; ld.param.u64 %step, [walk+{}]; rem.u64 %a, %n, %size;"
        "mad.lo.u64 %offset, %a, %step, %offset; div.u64 %n, %n, %size;\n",
        at, at + sizeof(uint64_t));
  }
  std::string move;
  for (unsigned at = 0; at < type.bytes(); at += type.real().bytes()) {
    move +=
        fmt::format(fmt::runtime(stores ? "ld.global.b{0} %part, [%packed+{1}]; st.param.b{0} [value+{1}], %part;\n"
                                        : "ld.param.b{0} %part, [value+{1}]; st.global.b{0} [%packed+{1}], %part;\n"),
                    8 * type.real().bytes(), at);
  }
  const std::string declaration =
      fmt::format(fmt::runtime(stores ? "{1}(.param .b64 a, .param .b64 b, {0}, .param .b64 c, .param .b64 d)"
                                      : "({0}) {1}(.param .b64 a, .param .b64 b, .param .b64 c, .param .b64 d)"),
                  value, name);
  const std::string call = stores ? fmt::format("{}call {}, (data, offset, value, info, shared);", move, name)
                                  : fmt::format("call (value), {}, (data, offset, info, shared);\n{}", name, move);
  return fmt::format(R"(.version 8.0
.target sm_75
.address_size 64
.extern .func {declaration};
.visible .entry {kernel}(.param .align 8 .b8 walk[{size}]) {{
  .reg .b64 %n, %a, %size, %step, %offset, %packed; .reg .b32 %block, %thread; .reg .b{bits} %part; .reg .pred %p;
  mov.u32 %block, %ctaid.x; mov.u32 %thread, %tid.x; cvt.u64.u32 %a, %thread; mad.wide.u32 %n, %block, {threads}, %a;
  ld.param.u64 %a, [walk+24]; setp.ge.u64 %p, %n, %a; @%p ret;
  ld.param.u64 %packed, [walk+16]; mad.lo.u64 %packed, %n, {bytes}, %packed; mov.u64 %offset, 0;
  {offset}
  {{
    .param .b64 data; .param .b64 offset; .param .b64 info; .param .b64 shared; {value};
    ld.param.u64 %a, [walk]; st.param.b64 [data], %a; st.param.b64 [offset], %offset;
    ld.param.u64 %a, [walk+8]; st.param.b64 [info], %a; st.param.b64 [shared], 0;
    {call}
  }}
  ret;
}}
)",
                     fmt::arg("declaration", declaration), fmt::arg("kernel", kernelNameOf(callback)),
                     fmt::arg("size", sizeof(Walk)), fmt::arg("bits", 8 * type.real().bytes()),
                     fmt::arg("threads", kThreads), fmt::arg("bytes", type.bytes()), fmt::arg("offset", offset),
                     fmt::arg("value", value), fmt::arg("call", call));
}

std::string jitLinkName() { return fmt::format("libnvJitLink.so.{}", device::runtimeVersion() / 1000); }

/// Null if there is none. NVIDIA's cuFFT looks in its own folder too.
void* openJitLink() {
  const std::string name = jitLinkName();
  void* library = dlopen(name.c_str(), RTLD_NOW);
  for (const link_map* file = _r_debug.r_map; file != nullptr && library == nullptr; file = file->l_next) {
    std::filesystem::path path = file->l_name;
    if (const std::string stem = path.stem().stem(); stem == "libcufft" || stem == "libnvrtc")
      library = dlopen(path.replace_filename(name).c_str(), RTLD_NOW);
  }
  return library;
}

/// Gives `array` a temporary place with no gaps, and says how a kernel finds the program's elements.
Walk pack(libraries::Slices& array, const Callback& callback, cudaStream_t stream) {
  Walk walk{array.address, callback.callerInfo};
  auto axis = walk.axes.begin();
  for (auto each = array.dimensions.rbegin(); each != array.dimensions.rend(); walk.count *= each++->size)
    *axis++ = {each->size, std::exchange(each->pitch, walk.count * array.elementBytes) / array.elementBytes};
  void* packed = nullptr;
  api::check(cudaMallocAsync(&packed, walk.count * array.elementBytes, stream));
  array.address = walk.packed = reinterpret_cast<uint64_t>(packed);
  return walk;
}

void launch(const Callback& callback, Walk walk, cudaStream_t stream) {
  void* argument = &walk;
  const auto blocks = static_cast<unsigned>((walk.count + kThreads - 1) / kThreads);
  api::check(cudaLaunchKernel(callback.kernel, blocks, kThreads, &argument, 0, stream));
}

}  // namespace

// The wrappers in libraries/nvjitlink make the cubin PTX.
std::string Callback::link(std::string_view image) const {
  void* const jitLink = openJitLink();
  if (jitLink == nullptr) return {};
#define JIT_LINK(stem) reinterpret_cast<decltype(&nvJitLink##stem)>(dlsym(jitLink, "nvJitLink" #stem))
  const std::string architecture = fmt::format("-arch=sm_{}", device::gpu().architecture());
  const std::string caller = kernelFor(*this);
  std::array options{"-lto", architecture.c_str()};
  nvJitLinkHandle handle = nullptr;
  std::string ptx;
  size_t size = 0;
  if (JIT_LINK(Create)(&handle, options.size(), options.data()) == 0 &&
      JIT_LINK(AddData)(handle, NVJITLINK_INPUT_ANY, image.data(), image.size(), "callback") == 0 &&
      JIT_LINK(AddData)(handle, NVJITLINK_INPUT_PTX, caller.c_str(), caller.size() + 1, "cufft") == 0 &&
      JIT_LINK(Complete)(handle) == 0 && JIT_LINK(GetLinkedCubinSize)(handle, &size) == 0) {
    ptx.resize(size);
    JIT_LINK(GetLinkedCubin)(handle, ptx.data());
  }
  JIT_LINK(Destroy)(&handle);
#undef JIT_LINK
  return ptx;
}

void Callback::load(const std::string& ptx) {
  if (ptx.empty()) {
    device::giveUp(
        fmt::format("cuFFT cannot link the callback {}; check its name, its parameters and its architecture, "
                    "and that {} is on the library path",
                    name, jitLinkName()));
  }
  api::check(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  api::check(cudaLibraryGetKernel(&kernel, library, kernelNameOf(*this).c_str()));
}

void Callbacks::requireTypesOf(const Transform& transform) const {
  device::require((!load || load->type == transform.input.type) && (!store || store->type == transform.output.type),
                  cudaErrorInvalidValue, "a callback's type is not that of the plan");
}

void Callbacks::surround(const Arrays& arrays, cudaStream_t stream,
                         const std::function<void(const Arrays&)>& transform) const {
  Arrays used = arrays;
  if (load) launch(*load, pack(used.input, *load, stream), stream);
  const Walk results = store ? pack(used.output, *store, stream) : Walk{};
  transform(used);
  if (store) launch(*store, results, stream);
  if (store) api::check(cudaFreeAsync(reinterpret_cast<void*>(used.output.address), stream));
  if (load) api::check(cudaFreeAsync(reinterpret_cast<void*>(used.input.address), stream));
}

void Callbacks::unload() const {
  if (load) cudaLibraryUnload(load->library);
  if (store) cudaLibraryUnload(store->library);
}

}  // namespace cudaemu::cufft
