// cuFFT's entry points. Each way to make a plan is a special case of cufftXtMakePlanMany, and likewise for cufftXtExec.

#include <algorithm>
#include <bit>

#include "ocelot_like/api/common/call.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/libraries/common/version.h"
#include "ocelot_like/libraries/cufft/callbacks.h"

// NVIDIA's declarations give each entry point its C linkage, and here its visibility too.
#pragma GCC visibility push(default)
#include <cufftXt.h>
#pragma GCC visibility pop

namespace cudaemu::cufft {
namespace {

using namespace device;
using libraries::Element;

// The runtime's errors that stand for cuFFT's own.
constexpr cudaError_t kInvalidPlan = cudaErrorInvalidResourceHandle;
constexpr cudaError_t kInvalidSize = cudaErrorInvalidConfiguration;
constexpr cudaError_t kInvalidType = cudaErrorInvalidChannelDescriptor;

template <class Body>
cufftResult call(Body body, const char* name = __builtin_FUNCTION()) noexcept {
  switch (api::callFromLibrary(name, body)) {
    case cudaSuccess: return CUFFT_SUCCESS;
    case kInvalidPlan: return CUFFT_INVALID_PLAN;
    case kInvalidSize: return CUFFT_INVALID_SIZE;
    case kInvalidType: return CUFFT_INVALID_TYPE;
    case cudaErrorInvalidValue: return CUFFT_INVALID_VALUE;
    case cudaErrorMemoryAllocation: return CUFFT_ALLOC_FAILED;
    case cudaErrorNotSupported: return CUFFT_NOT_SUPPORTED;
    case cudaErrorNoDevice:
    case cudaErrorInitializationError: return CUFFT_INTERNAL_ERROR;
    default: return CUFFT_EXEC_FAILED;
  }
}

struct Plan : Object {
  /// A plan's handle is an `int`. Nothing is mapped at the addresses that stand for those.
  static void* addressOf(cufftHandle handle) {
    return reinterpret_cast<void*>(uintptr_t{0x1fd0'0000'0000} + static_cast<unsigned>(handle));
  }
  static std::shared_ptr<Plan> of(cufftHandle handle) {
    auto plan = tryFind<Plan>(addressOf(handle));
    require(plan != nullptr, kInvalidPlan, "the plan was never made, or has been destroyed");
    return plan;
  }

  /// Fails if it has only been created.
  const std::shared_ptr<Transform>& made() const {
    require(transform != nullptr, kInvalidPlan, "the plan has been created, but not made");
    return transform;
  }

  cudaStream_t stream = nullptr;
  Callbacks callbacks;
  std::shared_ptr<Transform> transform;
};

cufftHandle createPlan(std::shared_ptr<Transform> transform = {}) {
  static constinit cufftHandle last = 0;
  const auto plan = std::make_shared<Plan>();
  plan->transform = std::move(transform);
  plan->publishAs(Plan::addressOf(++last), &Context::current());
  return last;
}

struct Types {
  bool operator==(const Types&) const = default;

  Element input, output;
};

Types typesOf(cufftType type) {
  switch (type) {
    case CUFFT_R2C: return {{'s'}, {'c'}};
    case CUFFT_C2R: return {{'c'}, {'s'}};
    case CUFFT_C2C: return {{'c'}, {'c'}};
    case CUFFT_D2Z: return {{'d'}, {'z'}};
    case CUFFT_Z2D: return {{'z'}, {'d'}};
    case CUFFT_Z2Z: return {{'z'}, {'z'}};
    default: fail(kInvalidType, "the type is no cufftType");
  }
}

Types typesOf(cudaDataType input, cudaDataType output, cudaDataType execution) {
  struct Precision {
    cudaDataType real, complex;
    const char* letters;
  };
  for (const auto [real, complex, letters] :
       {Precision{CUDA_R_32F, CUDA_C_32F, "sc"}, Precision{CUDA_R_64F, CUDA_C_64F, "dz"},
        Precision{CUDA_R_16F, CUDA_C_16F, "hH"}, Precision{CUDA_R_16BF, CUDA_C_16BF, "bB"}}) {
    const std::array all{input, output, execution};
    if (std::ranges::count(all, real) + std::ranges::count(all, complex) == 3 && (input != real || output != real))
      return {{letters[input == complex ? 1 : 0]}, {letters[output == complex ? 1 : 0]}};
  }
  fail(kInvalidType, "the types must have one precision, and one side must be complex");
}

template <class Integer>
struct Layout {
  Integer* embedding = nullptr;
  Integer stride = 1;
  Integer distance = 0;
};

template <class Integer>
std::shared_ptr<Transform> describe(int rank, const Integer* n, Integer batch, Types types, Layout<Integer> input = {},
                                    Layout<Integer> output = {}) {
  require(rank >= 1 && rank <= 3 && n != nullptr, cudaErrorInvalidValue, "the rank must be 1, 2 or 3");
  const std::vector<int64_t> lengths(n, n + rank);
  require(batch > 0 && std::ranges::min(lengths) > 0, kInvalidSize, "the lengths and the batch must be at least 1");
  require((input.embedding == nullptr) == (output.embedding == nullptr), cudaErrorInvalidValue,
          "either both of inembed and onembed must be null, or neither");
  const auto isPowerOfTwo = [](int64_t length) { return std::has_single_bit(static_cast<uint64_t>(length)); };
  require(types.input.bytes() + types.output.bytes() > 8 || std::ranges::all_of(lengths, isPowerOfTwo),
          cudaErrorNotSupported, "in half precision, the lengths must be powers of two");
  const auto sideOf = [&](Element type, const Layout<Integer>& layout) {
    if (layout.embedding == nullptr) return Side{type};
    require(layout.stride > 0 && layout.distance > 0, cudaErrorInvalidValue,
            "the strides and distances must be at least 1");
    return Side{type, {layout.embedding, layout.embedding + rank}, layout.stride, layout.distance};
  };
  return std::make_shared<Transform>(lengths, batch, sideOf(types.input, input), sideOf(types.output, output));
}

std::shared_ptr<Transform> describe(std::initializer_list<int> n, cufftType type, int batch = 1) {
  return describe(static_cast<int>(n.size()), n.begin(), batch, typesOf(type));
}

// These take a transform, whose making has checked the arguments. None needs a work area.

void planNew(cufftHandle* handle, std::shared_ptr<Transform> transform) {
  require(handle != nullptr);
  *handle = createPlan(std::move(transform));
}

void makePlan(cufftHandle handle, size_t* workSize, std::shared_ptr<Transform> transform) {
  const auto plan = Plan::of(handle);
  require(plan->transform == nullptr, kInvalidPlan, "the plan has been made already");
  at(workSize) = 0;
  plan->callbacks.requireTypesOf(*transform);
  plan->transform = std::move(transform);
}

void estimate(size_t* workSize, const std::shared_ptr<Transform>& /*transform*/) { at(workSize) = 0; }

void getSize(cufftHandle handle, size_t* workSize, const std::shared_ptr<Transform>& transform) {
  Plan::of(handle);
  estimate(workSize, transform);
}

void execute(cufftHandle handle, const void* from, void* to, int direction, std::optional<cufftType> type = {}) {
  const auto plan = Plan::of(handle);
  const std::shared_ptr<Transform>& transform = plan->made();
  const Types types{transform->input.type, transform->output.type};
  if (type && typesOf(*type) != types) {
    return reportMisuse({.what = "is given a plan for another type of transform",
                         .note = "A GPU returns success, and takes the data to have the plan's types.",
                         .hint = "call the cufftExec function whose name matches the plan's cufftType"});
  }
  require(direction == CUFFT_FORWARD ? types.output.isComplex() : direction == CUFFT_INVERSE && types.input.isComplex(),
          cudaErrorInvalidValue, "the direction is not one that the plan has");
  require((reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to)) %
                  std::max(types.input.bytes(), types.output.bytes()) ==
              0,
          cudaErrorInvalidValue, "both arrays must be aligned as complex numbers are");
  plan->callbacks.surround(transform->arraysAt(from, to), plan->stream, [&](const Arrays& arrays) {
    libraries::enqueue(plan->stream,
                       [=](libraries::Task& task) { transform->run(task, arrays, direction == CUFFT_INVERSE); });
  });
}

libraries::Version version() {
  return isBuiltWithCuda12() ? libraries::Version{11, 4, 1} : libraries::Version{12, 0, 0};
}

}  // namespace
}  // namespace cudaemu::cufft

using namespace cudaemu::cufft;
using namespace cudaemu::device;

cufftResult cufftCreate(cufftHandle* handle) {
  return call([&] { planNew(handle, nullptr); });
}

cufftResult cufftDestroy(cufftHandle plan) {
  return call([&] {
    const auto ended = Plan::of(plan);
    ended->retire();
    if (ended->transform != nullptr) Context::current().synchronize();  // As on a GPU, where it frees memory.
    ended->callbacks.unload();
  });
}

#define LIST(...) __VA_ARGS__
#define PLANS(Shape, parameters, ...)                                                     \
  cufftResult cufftMakePlan##Shape(cufftHandle plan, LIST parameters, size_t* workSize) { \
    return call([&] { makePlan(plan, workSize, __VA_ARGS__); });                          \
  }                                                                                       \
  cufftResult cufftGetSize##Shape(cufftHandle plan, LIST parameters, size_t* workSize) {  \
    return call([&] { getSize(plan, workSize, __VA_ARGS__); });                           \
  }
#define ALL_PLANS(Shape, parameters, ...)                               \
  PLANS(Shape, parameters, __VA_ARGS__)                                 \
  cufftResult cufftPlan##Shape(cufftHandle* plan, LIST parameters) {    \
    return call([&] { planNew(plan, __VA_ARGS__); });                   \
  }                                                                     \
  cufftResult cufftEstimate##Shape(LIST parameters, size_t* workSize) { \
    return call([&] { estimate(workSize, __VA_ARGS__); });              \
  }
#define MANY(DEFINE, Shape, Integer)                                                                                 \
  DEFINE(Shape,                                                                                                      \
         (int rank, Integer* n, Integer* inembed, Integer istride, Integer idist, Integer* onembed, Integer ostride, \
          Integer odist, cufftType type, Integer batch),                                                             \
         describe<Integer>(rank, n, batch, typesOf(type), {inembed, istride, idist}, {onembed, ostride, odist}))
ALL_PLANS(1d, (int nx, cufftType type, int batch), describe({nx}, type, batch))
ALL_PLANS(2d, (int nx, int ny, cufftType type), describe({nx, ny}, type))
ALL_PLANS(3d, (int nx, int ny, int nz, cufftType type), describe({nx, ny, nz}, type))
MANY(ALL_PLANS, Many, int)
MANY(PLANS, Many64, long long)

#define TYPED_PLAN(name, action)                                                                                     \
  cufftResult name(cufftHandle plan, int rank, long long* n, long long* inembed, long long istride, long long idist, \
                   cudaDataType input, long long* onembed, long long ostride, long long odist, cudaDataType output,  \
                   long long batch, size_t* workSize, cudaDataType execution) {                                      \
    return call([&] {                                                                                                \
      action(plan, workSize,                                                                                         \
             describe<long long>(rank, n, batch, typesOf(input, output, execution), {inembed, istride, idist},       \
                                 {onembed, ostride, odist}));                                                        \
    });                                                                                                              \
  }
TYPED_PLAN(cufftXtMakePlanMany, makePlan)
TYPED_PLAN(cufftXtGetSizeMany, getSize)

cufftResult cufftGetSize(cufftHandle plan, size_t* workSize) {
  return call([&] { estimate(workSize, Plan::of(plan)->made()); });
}

cufftResult cufftSetWorkArea(cufftHandle plan, void* /*workArea*/) {
  return call([&] { Plan::of(plan); });
}

cufftResult cufftSetAutoAllocation(cufftHandle plan, int /*allocates*/) {
  return call([&] { Plan::of(plan); });
}

cufftResult cufftXtSetWorkAreaPolicy(cufftHandle plan, cufftXtWorkAreaPolicy /*policy*/, size_t* /*workSize*/) {
  return call([&] { Plan::of(plan); });
}

cufftResult cufftXtSetJITCallback(cufftHandle plan, const char* name, const void* image, size_t size,
                                  cufftXtCallbackType type, void** callerInfo) {
  const cufftResult status = call([&] {
    require(Plan::of(plan)->transform == nullptr, kInvalidPlan, "a callback must be set before the plan is made");
    require(static_cast<unsigned>(type) < CUFFT_CB_UNDEFINED, kInvalidType);
    require(image != nullptr && size != 0);
    if (name == nullptr) giveUp("cufftXtSetJITCallback is not supported without the name of the callback");
  });
  if (status != CUFFT_SUCCESS) return status;
  Callback callback{name,
                    {"czsd"[type % CUFFT_CB_ST_COMPLEX]},
                    type >= CUFFT_CB_ST_COMPLEX,
                    callerInfo == nullptr ? nullptr : *callerInfo};
  const std::string ptx = callback.link({static_cast<const char*>(image), size});
  return call([&] {
    callback.load(ptx);
    Callbacks& callbacks = Plan::of(plan)->callbacks;
    (callback.stores ? callbacks.store : callbacks.load) = callback;
  });
}

/// CUDA 12's header calls it by this name.
CUDAEMU_EXPORT cufftResult __cufftXtSetJITCallback_12_7(cufftHandle plan, const char* name, const void* image,
                                                        size_t size, cufftXtCallbackType type, void** callerInfo) {
  return cufftXtSetJITCallback(plan, name, image, size, type, callerInfo);
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  return call([&] { Plan::of(plan)->stream = stream; });
}

cufftResult cufftXtExec(cufftHandle plan, void* from, void* to, int direction) {
  return call([&] { execute(plan, from, to, direction); });
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* from, cufftComplex* to, int direction) {
  return call([&] { execute(plan, from, to, direction, CUFFT_C2C); });
}

cufftResult cufftExecR2C(cufftHandle plan, cufftReal* from, cufftComplex* to) {
  return call([&] { execute(plan, from, to, CUFFT_FORWARD, CUFFT_R2C); });
}

cufftResult cufftExecC2R(cufftHandle plan, cufftComplex* from, cufftReal* to) {
  return call([&] { execute(plan, from, to, CUFFT_INVERSE, CUFFT_C2R); });
}

cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleComplex* to, int direction) {
  return call([&] { execute(plan, from, to, direction, CUFFT_Z2Z); });
}

cufftResult cufftExecD2Z(cufftHandle plan, cufftDoubleReal* from, cufftDoubleComplex* to) {
  return call([&] { execute(plan, from, to, CUFFT_FORWARD, CUFFT_D2Z); });
}

cufftResult cufftExecZ2D(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleReal* to) {
  return call([&] { execute(plan, from, to, CUFFT_INVERSE, CUFFT_Z2D); });
}

cufftResult cufftGetVersion(int* number) {
  return call([&] { at(number) = version().number(); });
}

cufftResult cufftGetProperty(libraryPropertyType type, int* value) {
  return call([&] { at(value) = version().property(type); });
}
