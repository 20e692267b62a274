// The rows of entry_points.def that lead to another function. A family's parameters must fit NVIDIA's declaration.

#include "ocelot_like/api/common/thunk.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/libraries/cusolver/families.h"

namespace cudaemu::cusolver {
namespace {

/// In elements, or in bytes for a routine with an X. Nothing is kept there. It is asked for and marked as written so
/// that the tools find a workspace which is too small, or which two streams share.
constexpr int kWorkspace = 16;

/// As `info` has it: counted from 1, as in the routine that has no X.
int positionOf(std::span<const Parameter> all, std::string_view name) {
  const auto counts = [](const Parameter& each) {
    return each.kind != Parameter::Kind::DataType && each.name != "params";
  };
  return 1 + static_cast<int>(std::count_if(all.begin(), std::ranges::find(all, name, &Parameter::name), counts));
}

void shapeCommonArrays(Call& c) {
  if (c.has("type")) {
    c.element = c.at("A").stored;
    device::require(c.element.widenedWith(c.element) == c.element && c.element.letter != 'j', cudaErrorInvalidValue,
                    "the type of A is none of the four of LAPACK");
  }
  c.integers("info", c.at("info").value == 0 ? 0 : 1, Use::Written);
  if (!c.has("work") || (c.at("work").value == 0 && !c.has("lwork"))) return;
  // A GPU takes an lwork of any size. getrf has none, and programs give it as much as the matrix.
  const int64_t given = c.has("lwork") ? c.at("lwork").value : c.at("m").value * c["n"];
  Argument& work = c.array("work", std::min<int64_t>(given, kWorkspace), 1, 0, Use::Written);
  if (c.has("type")) work.stored = work.working = {'u'};
}

[[gnu::noinline]] cusolverStatus_t compute(const Routine& routine, Describe* describe, std::span<const Parameter> all,
                                           cusolverDnHandle_t handle, std::span<const Value> values) {
  const auto body = [&] {
    cudaStream_t stream = SolverHandle::of(handle)->stream;
    try {
      Call one(all, values, routine.types);
      one.stem = routine.stem;
      one.stream = stream;
      shapeCommonArrays(one);
      describe(one);
    } catch (const Refusal& refusal) {
      // On a GPU, getrs says so only in its status, and getrf only in `info`.
      const auto info = std::ranges::find(all, "info", &Parameter::name) - all.begin();
      if (const auto* address = reinterpret_cast<void*>(values.data()[info].bits);
          address != nullptr && describe != getrs)
        device::perform(device::prepareFill({address}, {4}, static_cast<uint32_t>(-positionOf(all, refusal.name)), 4),
                        stream);
      if (describe != getrf) throw;
    }
  };
  return call(body, routine.name);
}

template <const auto& family, class... Types>
cusolverStatus_t callRoutine(const Routine& routine, cusolverDnHandle_t handle, Types... arguments) {
  static_assert(haveTypes<Types...>(family.parameters), "the family does not fit NVIDIA's declaration");
  return compute(routine, family.describe, family.parameters, handle, std::array{valueOf(arguments)...});
}

/// The sizes to give are the last `int*`, or else the two `size_t*`: for the device and for the host.
struct Sizes {
  void note(int* size) { elements = size; }
  void note(size_t* size) { bytes.push_back(size); }
  void note(const auto& /*other*/) {}

  int* elements = nullptr;
  std::vector<size_t*> bytes;
};

[[gnu::noinline]] cusolverStatus_t giveSizes(const char* name, cusolverDnHandle_t handle, const Sizes& sizes) {
  const auto body = [&] {
    SolverHandle::of(handle);
    if (sizes.bytes.empty()) device::at(sizes.elements) = kWorkspace;
    for (size_t* size : sizes.bytes) device::at(size) = kWorkspace;
  };
  return call(body, name);
}

cusolverStatus_t callForSizes(const char* name, cusolverDnHandle_t handle, auto... arguments) {
  Sizes sizes;
  (sizes.note(arguments), ...);
  return giveSizes(name, handle, sizes);
}

}  // namespace
}  // namespace cudaemu::cusolver

using namespace cudaemu::cusolver;

#define X(name)
#define SIZES(name) CUDAEMU_THUNK(name, decltype(name), callForSizes(#name, arguments...))
#define ROUTINE(name, family, type, stem) \
  CUDAEMU_THUNK(name, decltype(name), callRoutine<families::family>({#name, #type, #stem}, arguments...))
#include "ocelot_like/libraries/cusolver/entry_points.def"
