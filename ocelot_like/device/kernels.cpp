#include "ocelot_like/device/kernels.h"

#include <cuda.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "analysis/common/names.h"
#include "emulator/execution/grid.h"
#include "emulator/memory/address_space.h"
#include "emulator/program/image.h"
#include "emulator/program/kernel.h"
#include "emulator/scheduling/computation.h"
#include "ocelot_like/device/child_launches.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/process/debugging.h"

namespace cudaemu::device {
namespace {

using emulator::Dim3;

/// Only ptxas knows a kernel's real count. This one never limits occupancy.
constexpr int kAssumedRegisters = 32;
constexpr unsigned kLargestPortableCluster = 8;
constexpr uint64_t kSharedAllocationUnit = 128;

struct Refusal {
  cudaError_t error;
  std::string why;
};

Dim3 convert(dim3 size) { return {size.x, size.y, size.z}; }
std::string toText(Dim3 size) { return fmt::format("({},{},{})", size.x, size.y, size.z); }

emulator::Kernel& findKernel(emulator::Image& image, const std::string& name) {
  emulator::Kernel* kernel = image.kernel(name);
  if (kernel == nullptr) {
    giveUp(fmt::format("cannot load {}: the program holds no PTX for it; build each file with -arch=sm_90",
                       analysis::demangle(name)),
           cudaErrorInvalidDeviceFunction);
  }
  return *kernel;
}

std::set<cudaLimit> buffersUsedBy(const emulator::Kernel& kernel) {
  std::set<cudaLimit> used;
  for (const emulator::Routine& routine : kernel.routines()) {
    for (const ptx::Instruction& instruction : routine.code.instructions) {
      const ptx::Operand* callee =
          instruction.opcode() == ptx::Opcode::Call ? emulator::calleeOf(instruction) : nullptr;
      if (callee == nullptr || !callee->is(ptx::Operand::Kind::Function)) continue;
      const std::string& name = kernel.image().module().functions[callee->index].name;
      if (name == "malloc") used.insert(cudaLimitMallocHeapSize);
      if (name == "vprintf") used.insert(cudaLimitPrintfFifoSize);
    }
  }
  return used;
}

bool isCooperative(const LaunchShape& shape) {
  const auto found = shape.attributes.find(cudaLaunchAttributeCooperative);
  return found != shape.attributes.end() && found->second.cooperative != 0;
}

std::optional<Refusal> refuseCluster(const LoadedKernel& kernel, const LaunchShape& shape) {
  const cudaFuncAttributes& attributes = kernel.attributes;
  const auto refuse = [](std::string why) { return Refusal{cudaErrorInvalidClusterSize, std::move(why)}; };
  const Dim3 cluster = convert(kernel.clusterOf(shape));
  if (cluster.volume() == 0)
    return attributes.clusterDimMustBeSet != 0 ? std::optional(refuse("it needs a cluster size")) : std::nullopt;
  if (const Dim3 own = convert(kernel.clusterOf({})); own.volume() != 0 && toText(own) != toText(cluster))
    return refuse(fmt::format("it was compiled for clusters of {}", toText(own)));
  if (cluster.volume() > kernel.largestCluster())
    return refuse(fmt::format("a cluster may have {} blocks, not {}", kernel.largestCluster(), cluster.volume()));
  if (shape.grid.x % cluster.x != 0 || shape.grid.y % cluster.y != 0 || shape.grid.z % cluster.z != 0)
    return refuse(
        fmt::format("the grid {} is not made of whole clusters of {}", toText(convert(shape.grid)), toText(cluster)));
  return std::nullopt;
}

std::optional<Refusal> refuse(const LoadedKernel& kernel, const LaunchShape& shape) {
  const Dim3 grid = convert(shape.grid);
  const Dim3 block = convert(shape.block);
  const cudaFuncAttributes& attributes = kernel.attributes;
  const bool saysConfiguration = isBuiltWithCuda12() && !thisThread().call.isDriver();
  const cudaError_t badShape = saysConfiguration ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue;
  if (!isWithin(grid, cudaDevAttrMaxGridDimX))
    return Refusal{badShape,
                   fmt::format("a grid must be from (1,1,1) to (2147483647,65535,65535), not {}", toText(grid))};
  if (!isWithin(block, cudaDevAttrMaxBlockDimX))
    return Refusal{badShape, fmt::format("a block must be from (1,1,1) to (1024,1024,64), not {}", toText(block))};
  if (std::cmp_greater(block.volume(), attributes.maxThreadsPerBlock)) {
    return Refusal{block.volume() > gpu().limit(cudaDevAttrMaxThreadsPerBlock) ? badShape : cudaErrorInvalidValue,
                   fmt::format("a block of {} has {} threads, and the limit is {}", toText(block), block.volume(),
                               attributes.maxThreadsPerBlock)};
  }
  if (const auto required = directiveOf(kernel.code, "reqntid"); required && toText(*required) != toText(block))
    return Refusal{cudaErrorInvalidValue, fmt::format("it was compiled for blocks of {}", toText(*required))};
  if (std::cmp_greater(shape.sharedBytes, attributes.maxDynamicSharedSizeBytes)) {
    return Refusal{cudaErrorInvalidValue,
                   fmt::format("it asks for {} bytes of dynamic shared memory, and may have {} unless "
                               "cudaFuncAttributeMaxDynamicSharedMemorySize allows more",
                               shape.sharedBytes, attributes.maxDynamicSharedSizeBytes)};
  }
  if (kernel.code.entry().frameBytes > emulator::Kernel::kMaxFrameBytes)
    return Refusal{cudaErrorLaunchOutOfResources, "a thread needs more than 512 KB of local memory"};
  if (isCooperative(shape)) {
    const uint64_t room = static_cast<uint64_t>(kernel.occupancy(block.volume(), shape.sharedBytes)) *
                          gpu().limit(cudaDevAttrMultiProcessorCount);
    if (grid.volume() > room)
      return Refusal{cudaErrorCooperativeLaunchTooLarge, fmt::format("only {} blocks can be resident", room)};
  }
  return refuseCluster(kernel, shape);
}

std::vector<std::byte> packArguments(const emulator::Kernel& kernel, void** arguments, void** extra) {
  std::vector<std::byte> packed(kernel.parameterBytes());
  if (packed.empty()) return packed;
  require((arguments == nullptr) != (extra == nullptr));
  if (arguments != nullptr) {
    for (const emulator::Extent parameter : kernel.parameters()) {
      require(*arguments != nullptr);
      std::memcpy(&packed[parameter.begin], *arguments++, parameter.size);
    }
    return packed;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = at(static_cast<size_t*>(extra[1]));
  }
  require(buffer != nullptr);
  std::memcpy(packed.data(), buffer, std::min(size, packed.size()));
  return packed;
}

}  // namespace

std::optional<Dim3> directiveOf(const emulator::Kernel& kernel, std::string_view name) {
  const ptx::FunctionDirective* directive = kernel.entry().code.directive(name);
  if (directive == nullptr) return std::nullopt;
  const auto value = [&](size_t n) {
    return n < directive->values.size() ? static_cast<uint32_t>(directive->values[n]) : 1;
  };
  return Dim3{value(0), value(1), value(2)};
}

bool isWithin(Dim3 size, cudaDeviceAttr limitOfX) {
  const auto fits = [&](unsigned axis) {
    return size[axis] - 1 < static_cast<uint32_t>(gpu().attribute(limitOfX + static_cast<int>(axis)));
  };
  return fits(0) && fits(1) && fits(2);
}

LoadedKernel::LoadedKernel(Context& owner, Function& function)
    : context(owner),
      image(function.module.imageOn(owner, function.name).shared_from_this()),
      code(findKernel(*image, function.name)),
      buffersUsed(buffersUsedBy(code)) {
  attributes.sharedSizeBytes = code.shared().staticBytes();
  for (const ptx::Variable& variable : image->module().variables)
    attributes.constSizeBytes += variable.space == ptx::Space::Const ? variable.size() : 0;
  attributes.localSizeBytes = code.entry().addressableBytes();
  const Dim3 mostThreads =
      directiveOf(code, "maxntid").value_or(directiveOf(code, "reqntid").value_or(Dim3{UINT32_MAX}));
  attributes.maxThreadsPerBlock =
      static_cast<int>(std::min(mostThreads.volume(), gpu().limit(cudaDevAttrMaxThreadsPerBlock)));
  attributes.numRegs =
      std::min(kAssumedRegisters, static_cast<int>(directiveOf(code, "maxnreg").value_or(Dim3{255}).x));
  attributes.ptxVersion = static_cast<int>(image->module().architecture());
  attributes.binaryVersion = static_cast<int>(gpu().architecture());
  attributes.maxDynamicSharedSizeBytes =
      std::max(0, gpu().attribute(cudaDevAttrMaxSharedMemoryPerBlock) - static_cast<int>(attributes.sharedSizeBytes));
  attributes.preferredShmemCarveout = -1;
  attributes.clusterDimMustBeSet = directiveOf(code, "explicitcluster") ? 1 : 0;
  const Dim3 cluster = directiveOf(code, "reqnctapercluster").value_or(Dim3{0, 0, 0});
  attributes.requiredClusterWidth = static_cast<int>(cluster.x);
  attributes.requiredClusterHeight = static_cast<int>(cluster.y);
  attributes.requiredClusterDepth = static_cast<int>(cluster.z);
}

std::shared_ptr<LoadedKernel> LoadedKernel::of(const void* stubOrHandle, Context& context) {
  Function& function = Function::of(stubOrHandle);
  std::shared_ptr<LoadedKernel>& kernel = context.kernels[&function];
  if (!kernel) kernel = std::make_shared<LoadedKernel>(context, function);
  return kernel;
}

void LoadedKernel::setAttribute(cudaFuncAttribute which, int value) {
  const auto set = [&](int& field, int least, int most) {
    require(value >= least && value <= most);
    field = value;
  };
  const auto setCluster = [&](int& field) {
    require(!directiveOf(code, "reqnctapercluster"), cudaErrorNotPermitted);
    set(field, 0, INT32_MAX);
  };
  switch (which) {
    case cudaFuncAttributeMaxDynamicSharedMemorySize:
      return set(
          attributes.maxDynamicSharedSizeBytes, 0,
          gpu().attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - static_cast<int>(attributes.sharedSizeBytes));
    case cudaFuncAttributePreferredSharedMemoryCarveout: return set(attributes.preferredShmemCarveout, -1, 100);
    case cudaFuncAttributeRequiredClusterWidth: return setCluster(attributes.requiredClusterWidth);
    case cudaFuncAttributeRequiredClusterHeight: return setCluster(attributes.requiredClusterHeight);
    case cudaFuncAttributeRequiredClusterDepth: return setCluster(attributes.requiredClusterDepth);
    case cudaFuncAttributeNonPortableClusterSizeAllowed: return set(attributes.nonPortableClusterSizeAllowed, 0, 1);
    case cudaFuncAttributeClusterSchedulingPolicyPreference:
      return set(attributes.clusterSchedulingPolicyPreference, 0, 2);
    default: fail(cudaErrorInvalidValue);
  }
}

std::pair<size_t, size_t> LoadedKernel::parameter(size_t index) const {
  require(index < parameterCount());
  return {code.parameters()[index].begin, code.parameters()[index].size};
}

size_t LoadedKernel::parameterCount() const { return code.parameters().size(); }

int LoadedKernel::occupancy(uint64_t threads, size_t dynamicSharedBytes) const {
  if (threads == 0 || std::cmp_greater(threads, attributes.maxThreadsPerBlock) ||
      std::cmp_greater(dynamicSharedBytes, attributes.maxDynamicSharedSizeBytes))
    return 0;
  const uint64_t shared =
      attributes.sharedSizeBytes + dynamicSharedBytes + gpu().limit(cudaDevAttrReservedSharedMemoryPerBlock);
  return static_cast<int>(std::min({
      gpu().limit(cudaDevAttrMaxBlocksPerMultiprocessor),
      gpu().limit(cudaDevAttrMaxThreadsPerMultiProcessor) / emulator::roundUp(threads, emulator::kWarpSize),
      gpu().limit(cudaDevAttrMaxSharedMemoryPerMultiprocessor) /
          emulator::roundUp(std::max<uint64_t>(shared, 1), kSharedAllocationUnit),
  }));
}

dim3 LoadedKernel::clusterOf(const LaunchShape& shape) const {
  if (const auto given = shape.attributes.find(cudaLaunchAttributeClusterDimension); given != shape.attributes.end()) {
    if (const auto& [x, y, z] = given->second.clusterDim; x != 0) return {x, y, z};
  }
  return {static_cast<unsigned>(attributes.requiredClusterWidth),
          static_cast<unsigned>(attributes.requiredClusterHeight),
          static_cast<unsigned>(attributes.requiredClusterDepth)};
}

unsigned LoadedKernel::largestCluster() const {
  if (gpu().attribute(cudaDevAttrClusterLaunch) == 0) return 1;
  const unsigned allowed = kLargestPortableCluster * (attributes.nonPortableClusterSizeAllowed != 0 ? 2 : 1);
  return std::min(allowed, directiveOf(code, "maxclusterrank").value_or(Dim3{allowed}).x);
}

KernelWork prepareLaunch(const void* function, LaunchShape shape, void** arguments, void** extra) {
  const bool resultIsDropped = std::exchange(thisThread().dropsLaunchResult, false);
  std::shared_ptr<LoadedKernel> kernel = LoadedKernel::of(function);
  if (std::optional<Refusal> refusal = refuse(*kernel, shape)) {
    if (resultIsDropped) noteRefusedLaunch(kernel->code.name(), std::move(refusal->why));
    fail(refusal->error);
  }
  if (!kernel->code.shared().fits(shape.sharedBytes)) {
    giveUp(fmt::format("cannot launch {}: its shared variables and the gaps between them pass 256 KB; merge some",
                       analysis::demangle(kernel->code.name())));
  }
  std::vector<std::byte> parameters = packArguments(kernel->code, arguments, extra);
  return {std::move(kernel), function, std::move(shape), std::move(parameters)};
}

void setAttributes(KernelWork& work, LaunchAttributes attributes) {
  LaunchShape shape{work.shape.grid, work.shape.block, work.shape.sharedBytes, std::move(attributes)};
  if (const std::optional<Refusal> refusal = refuse(*work.kernel, shape)) fail(refusal->error);
  work.shape = std::move(shape);
}

void launch(const void* function, LaunchShape shape, void** arguments, void** extra, cudaStream_t stream) {
  const LaunchAttributes attributes = shape.attributes;
  KernelWork work = prepareLaunch(function, std::move(shape), arguments, extra);
  const std::shared_ptr<Stream> queue = Stream::of(stream);
  require(queue->context.device.ordinal == work.kernel->context.device.ordinal, cudaErrorInvalidResourceHandle);
  const emulator::OperationPtr operation = queue->enqueue(std::move(work));
  for (const auto& [id, value] : attributes) {
    if (id == cudaLaunchAttributeProgrammaticEvent) {
      queue->recordEarly(find<Event>(value.programmaticEvent.event),
                         value.programmaticEvent.triggerAtBlockStart != 0 ? kProgrammaticStartEdge : kProgrammaticEdge);
    }
    if (id == cudaLaunchAttributeLaunchCompletionEvent)
      queue->recordEarly(find<Event>(value.launchCompletionEvent.event), kLaunchCompletionEdge);
  }
  if (auto* debugger = process::activeDebugger(); debugger != nullptr && operation) {
    state().mutex.unlock();
    debugger->holdHost(*operation);
    state().mutex.lock();
  }
  if (operation && state().launchesBlock) {
    waitQuietlyFor(operation);
    queue->context.settle();
  }
}

emulator::OperationPtr submitLaunch(const KernelWork& work, const emulator::HostStack& site,
                                    const Placement& placement) {
  LoadedKernel& kernel = *work.kernel;
  const Dim3 cluster = convert(kernel.clusterOf(work.shape));
  emulator::LaunchConfig config{.grid = convert(work.shape.grid),
                                .block = convert(work.shape.block),
                                .cluster = cluster.volume() == 0 ? Dim3{} : cluster,
                                .hasExplicitCluster = cluster.volume() != 0,
                                .dynamicSharedBytes = static_cast<uint32_t>(work.shape.sharedBytes),
                                .parameters = work.parameters};
  config.residentBlocks = static_cast<unsigned>(kernel.occupancy(config.block.volume(), work.shape.sharedBytes));
  emulator::Allocation* workspace = nullptr;
  if (isCooperative(work.shape)) {
    workspace = machine().memory.allocate({.kind = emulator::MemoryKind::Variable,
                                           .size = 8,
                                           .device = kernel.context.device.ordinal,
                                           .name = "grid_workspace"});
    require(workspace != nullptr, cudaErrorMemoryAllocation);
    config.gridWorkspace = workspace->base;
  }
  kernel.context.settings.frozenLimits.insert(kernel.buffersUsed.begin(), kernel.buffersUsed.end());
  countLaunch();
  Placement own = placement;
  if (placement.overlap) {
    auto [ends, prerequisites] = *placement.overlap;
    config.earlyStart.emplace();
    for (const auto& [other, needsTrigger] : prerequisites) {
      // A kernel that is cooperative or has children ends with other operations, and nothing overlaps those.
      const bool isOverlapped = other->kind == emulator::Operation::Kind::Launch ||
                                dynamic_cast<const emulator::Computation*>(other.get()) != nullptr;
      isOverlapped ? config.earlyStart->prerequisites.push_back({other->note, needsTrigger}) : ends.push_back(other);
    }
    config.earlyStart->follows = own.predecessors.emplace_back(submitMarker(ends, placement.stream))->note;
    own.overlap.reset();
  }
  emulator::OperationPtr operation =
      submitDescendants(own.submit(std::make_shared<emulator::Grid>(kernel.code, std::move(config), site)), own);
  if (workspace == nullptr) return operation;
  return Placement{placement.context, placement.stream, {operation}}.submit(
      std::make_shared<emulator::Release>(site, machine().memory, *workspace));
}

}  // namespace cudaemu::device
