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
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/child_launches.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/launch_attributes.h"
#include "ocelot_like/device/occupancy.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/device/thread_state.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/process/debugging.h"
#include "ocelot_like/run/outcome.h"

namespace cudaemu::device {
namespace {

using emulator::Dim3;

constexpr unsigned kLargestPortableCluster = 8;

Dim3 convert(dim3 size) { return {size.x, size.y, size.z}; }
std::string toText(Dim3 size) { return fmt::format("({},{},{})", size.x, size.y, size.z); }

emulator::Kernel& findKernel(emulator::Image& image, const std::string& name) {
  emulator::Kernel* kernel = prepareKernel(image, name);
  if (kernel == nullptr) {
    giveUp(fmt::format("cannot load {}: the program holds no PTX for it; build each file with -arch=sm_90",
                       analysis::demangle(name)),
           cudaErrorInvalidDeviceFunction);
  }
  return *kernel;
}

void requireResidency(LoadedKernel& kernel, const LaunchShape& shape) {
  const int each = kernel.occupancy(shape, kernel.withExactRegisters().registers.least);
  const auto cluster = static_cast<unsigned>(convert(kernel.clusterOf(shape)).volume());
  const int room = cluster <= 1 ? each * gpu().attribute(cudaDevAttrMultiProcessorCount)
                                : clustersPerDevice(each, cluster) * static_cast<int>(cluster);
  if (std::cmp_greater(convert(shape.grid).volume(), room))
    fail(cudaErrorCooperativeLaunchTooLarge, fmt::format("only {} blocks can be resident", room));
}

void requireLaunchable(LoadedKernel& kernel, const LaunchShape& shape) {
  const Dim3 grid = convert(shape.grid);
  const Dim3 block = convert(shape.block);
  const bool saysConfiguration = isBuiltWithCuda12() && !thisThread().call.isDriver();
  const cudaError_t badShape = saysConfiguration ? cudaErrorInvalidConfiguration : cudaErrorInvalidValue;
  if (!isWithin(grid, cudaDevAttrMaxGridDimX))
    fail(badShape, fmt::format("a grid must be from (1,1,1) to (2147483647,65535,65535), not {}", toText(grid)));
  if (!isWithin(block, cudaDevAttrMaxBlockDimX))
    fail(badShape, fmt::format("a block must be from (1,1,1) to (1024,1024,64), not {}", toText(block)));
  if (block.volume() > kernel.declaredThreadLimit) {
    fail(block.volume() > gpu().limit(cudaDevAttrMaxThreadsPerBlock) ? badShape : cudaErrorInvalidValue,
         fmt::format("a block of {} has {} threads, and the limit is {}", toText(block), block.volume(),
                     kernel.declaredThreadLimit));
  }
  if (const auto required = directiveOf(kernel.code, "reqntid"); required && toText(*required) != toText(block))
    fail(cudaErrorInvalidValue, fmt::format("it was compiled for blocks of {}", toText(*required)));
  if (const int most = kernel.attributes.maxDynamicSharedSizeBytes; std::cmp_greater(shape.sharedBytes, most)) {
    fail(cudaErrorInvalidValue, fmt::format("it asks for {} bytes of dynamic shared memory, and may have {} unless "
                                            "cudaFuncAttributeMaxDynamicSharedMemorySize allows more",
                                            shape.sharedBytes, most));
  }
  require(kernel.code.entry().frameBytes <= emulator::Kernel::kMaxFrameBytes, cudaErrorLaunchOutOfResources,
          "a thread needs more than 512 KB of local memory");
  require(kernel.attributes.clusterDimMustBeSet == 0 || kernel.clusterOf(shape).x != 0, cudaErrorInvalidClusterSize,
          "it needs a cluster size");
  kernel.requireValidCluster(shape);
  if (!isCooperative(shape)) return;
  require(!kernel.launchesChildren, cudaErrorNotPermitted, "a cooperative kernel cannot launch kernels");
  requireResidency(kernel, shape);
}

void requireLaunchAttributes(const LaunchAttributes& attributes, const Stream& stream) {
  for (const auto& [id, value] : attributes) {
    requireAttribute(kOfLaunch, id, value);
    require(id != cudaLaunchAttributeDeviceUpdatableKernelNode || stream.capture, cudaErrorNotSupported,
            "only a captured launch can be updated from the device");
    if (id == cudaLaunchAttributeProgrammaticEvent || id == cudaLaunchAttributeLaunchCompletionEvent) {
      require((find<Event>(value.programmaticEvent.event)->flags & cudaEventDisableTiming) != 0, cudaErrorNotSupported,
              "its event must be made with cudaEventDisableTiming");
    }
    if (const auto& [x, y, z] = value.preferredClusterDim; id == cudaLaunchAttributePreferredClusterDimension)
      require((x == 0) == (y == 0) && (x == 0) == (z == 0), cudaErrorInvalidClusterSize);
  }
}

/// A module's kernel runs only in that module's context. Any other runs in its stream's.
void requireReachable(const Function& function, const void* name, const Context& streams) {
  const bool isStub = !tryFind<Function>(name);
  require(!isStub || Context::current().device.ordinal == streams.device.ordinal, cudaErrorInvalidResourceHandle,
          "its stream belongs to another device than the current one");
  require(function.module.context == nullptr || function.module.context == &streams, cudaErrorInvalidResourceHandle,
          "its module and its stream belong to different contexts");
}

/// A refusal gets the kernel's name, and ends the stream's capture.
KernelWork prepareIn(Stream& stream, const void* name, LaunchShape shape, void** arguments, void** extra) {
  const Function& function = Function::of(name);
  try {
    if (function.module.context != nullptr || Context::all().size() > 1)
      requireReachable(function, name, stream.context);
    requireLaunchAttributes(shape.attributes, stream);
    KernelWork work = prepareLaunch(LoadedKernel::of(name, stream.context), name, std::move(shape), arguments, extra);
    if (!stream.capture) requireEnoughRegisters(work);
    return work;
  } catch (Failure& failure) {
    failure.kernel = function.name;
    if (stream.capture) stream.capture->isInvalidated = true;
    throw;
  }
}

std::vector<std::byte> packArguments(const emulator::Kernel& kernel, void** arguments, void** extra) {
  std::vector<std::byte> packed(kernel.parameterBytes());
  if (packed.empty() && (extra == nullptr || arguments != nullptr)) return packed;
  require((arguments == nullptr) != (extra == nullptr), cudaErrorInvalidValue, "its arguments must come in one way");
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
    require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = at(static_cast<size_t*>(extra[1]));
  }
  if (size > packed.size())
    fail(cudaErrorLaunchOutOfResources, fmt::format("it takes {} bytes of arguments, not {}", packed.size(), size));
  require(packed.empty() || (buffer != nullptr && size != 0), cudaErrorInvalidValue, "it is given no arguments");
  std::copy_n(static_cast<const std::byte*>(buffer), size, packed.begin());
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
      assembly_(function.module.assembly()) {
  noteImports();
  if (launchesChildren) expectChildLaunches(*image, assembly_);
  attributes.sharedSizeBytes = code.shared().staticBytes();
  for (const ptx::Variable& variable : image->module().variables)
    attributes.constSizeBytes += variable.space == ptx::Space::Const ? variable.size() : 0;
  attributes.localSizeBytes = code.entry().addressableBytes();
  const Dim3 mostThreads =
      directiveOf(code, "maxntid").value_or(directiveOf(code, "reqntid").value_or(Dim3{UINT32_MAX}));
  declaredThreadLimit = std::min(mostThreads.volume(), gpu().limit(cudaDevAttrMaxThreadsPerBlock));
  setRegisters(assembly_->quickCount(code));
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

void LoadedKernel::noteImports() {
  for (const emulator::Routine& routine : code.routines()) {
    for (const ptx::Instruction& instruction : routine.code.instructions) {
      const ptx::Operand* callee =
          instruction.opcode() == ptx::Opcode::Call ? emulator::calleeOf(instruction) : nullptr;
      if (callee == nullptr || !callee->is(ptx::Operand::Kind::Function)) continue;
      const std::string& name = image->module().functions[callee->index].name;
      if (name == "malloc") buffersUsed.insert(cudaLimitMallocHeapSize);
      if (name == "vprintf") buffersUsed.insert(cudaLimitPrintfFifoSize);
      launchesChildren = launchesChildren || name.starts_with("__cudaCDP2LaunchDevice");
    }
  }
}

void LoadedKernel::setRegisters(RegisterCount count) {
  registers = count;
  threadsThatSurelyFit = threadsWithRegisters(count.most);
  attributes.numRegs = count.likely;
  attributes.maxThreadsPerBlock = static_cast<int>(std::min(declaredThreadLimit, threadsWithRegisters(count.likely)));
}

LoadedKernel& LoadedKernel::withExactRegisters() {
  if (const auto assembly = std::exchange(assembly_, nullptr); assembly && !registers.isExact)
    setRegisters(assembly->exactCount(code).value_or(registers));
  return *this;
}

std::shared_ptr<LoadedKernel> LoadedKernel::of(const void* stubOrHandle) {
  Context* owner = Function::of(stubOrHandle).module.context;
  return of(stubOrHandle, owner != nullptr ? *owner : Context::current());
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
    require(!directiveOf(code, "reqnctapercluster") || value == field);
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
    case cudaFuncAttributeNonPortableClusterSizeAllowed:
      return set(attributes.nonPortableClusterSizeAllowed, INT32_MIN, INT32_MAX);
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
  return occupancy(threads, dynamicSharedBytes, registers.likely, attributes.preferredShmemCarveout);
}

int LoadedKernel::occupancy(const LaunchShape& shape, int registersEach) const {
  const auto given = shape.attributes.find(cudaLaunchAttributePreferredSharedMemoryCarveout);
  const int own = given == shape.attributes.end() ? -1 : static_cast<int>(given->second.sharedMemCarveout);
  return occupancy(convert(shape.block).volume(), shape.sharedBytes, registersEach,
                   own < 0 ? attributes.preferredShmemCarveout : own);
}

int LoadedKernel::occupancy(uint64_t threads, size_t dynamicSharedBytes, int registersEach, int carveout) const {
  if (std::cmp_greater(dynamicSharedBytes, attributes.maxDynamicSharedSizeBytes)) return 0;
  const int preferred =
      carveoutFor(cachePreference != cudaFuncCachePreferNone ? cachePreference : context.settings.cachePreference);
  return blocksPerMultiprocessor(
      {threads, registersEach, attributes.sharedSizeBytes + dynamicSharedBytes, carveout < 0 ? preferred : carveout});
}

dim3 LoadedKernel::clusterOf(const LaunchShape& shape) const {
  if (const auto given = shape.attributes.find(cudaLaunchAttributeClusterDimension); given != shape.attributes.end()) {
    if (const auto& [x, y, z] = given->second.clusterDim; (x | y | z) != 0) return {x, y, z};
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

void LoadedKernel::requireValidCluster(const LaunchShape& shape) const {
  const auto refuse = [](std::string why) { fail(cudaErrorInvalidClusterSize, std::move(why)); };
  const Dim3 cluster = convert(clusterOf(shape));
  if ((cluster.x | cluster.y | cluster.z) == 0) return;
  if (const Dim3 own = convert(clusterOf({})); own.volume() != 0 && toText(own) != toText(cluster))
    refuse(fmt::format("it was compiled for clusters of {}", toText(own)));
  if (cluster.volume() == 0 || cluster.volume() > largestCluster())
    refuse(fmt::format("a cluster may have 1 to {} blocks, not {}", largestCluster(), cluster.volume()));
  if (shape.grid.x % cluster.x != 0 || shape.grid.y % cluster.y != 0 || shape.grid.z % cluster.z != 0)
    refuse(
        fmt::format("the grid {} is not made of whole clusters of {}", toText(convert(shape.grid)), toText(cluster)));
}

bool isCooperative(const LaunchShape& shape) {
  return !shape.attributes.empty() && valueIn(shape.attributes, cudaLaunchAttributeCooperative).cooperative != 0;
}

void requireEnoughRegisters(const KernelWork& work) {
  LoadedKernel& kernel = *work.kernel;
  const uint64_t threads = convert(work.shape.block).volume();
  if (threads <= kernel.threadsThatSurelyFit ||
      threads <= threadsWithRegisters(kernel.withExactRegisters().registers.least))
    return;
  const std::string why = fmt::format("a thread needs {}{} registers, so a block may have {} threads, not {}",
                                      kernel.registers.isExact ? "" : "an estimated ", kernel.registers.likely,
                                      kernel.attributes.maxThreadsPerBlock, threads);
  if (!kernel.registers.isExact) {
    run::say(fmt::format("note: a launch of {}() is refused: {}; install ptxas for the exact count",
                         analysis::functionName(kernel.code.name()), why));
  }
  throw Failure{cudaErrorLaunchOutOfResources, why, kernel.code.name()};
}

KernelWork prepareLaunch(std::shared_ptr<LoadedKernel> kernel, const void* function, LaunchShape shape,
                         void** arguments, void** extra) {
  // A block of one thread stands for whatever size the kernel requires.
  if (const auto required = convert(shape.block).volume() == 1 ? directiveOf(kernel->code, "reqntid") : std::nullopt)
    shape.block = {required->x, required->y, required->z};
  requireLaunchable(*kernel, shape);
  if (!kernel->code.shared().fits(shape.sharedBytes)) {
    giveUp(fmt::format("cannot launch {}: its shared variables and the gaps between them pass 256 KB; merge some",
                       analysis::demangle(kernel->code.name())));
  }
  std::vector<std::byte> parameters = packArguments(kernel->code, arguments, extra);
  return {std::move(kernel), function, std::move(shape), std::move(parameters)};
}

void setAttributes(KernelWork& work, LaunchAttributes attributes) {
  LaunchShape shape{work.shape.grid, work.shape.block, work.shape.sharedBytes, std::move(attributes)};
  requireLaunchable(*work.kernel, shape);
  work.shape = std::move(shape);
}

void launch(const void* function, LaunchShape shape, void** arguments, void** extra, cudaStream_t stream) {
  const LaunchAttributes attributes = shape.attributes;
  thisThread().call.hasChevrons = std::exchange(thisThread().dropsLaunchResult, false);
  const std::shared_ptr<Stream> queue = Stream::of(stream);
  const emulator::OperationPtr operation =
      queue->enqueue(prepareIn(*queue, function, std::move(shape), arguments, extra));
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
  config.residentBlocks = static_cast<unsigned>(std::max(kernel.occupancy(work.shape, kernel.registers.likely), 1));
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
