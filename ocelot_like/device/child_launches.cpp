#include "ocelot_like/device/child_launches.h"

#include <algorithm>

#include "emulator/execution/ranges.h"
#include "emulator/instructions/builtins/builtins.h"
#include "emulator/program/image.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/deferred_work.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/occupancy.h"
#include "ocelot_like/device/state.h"

namespace cudaemu::device {
namespace {

using emulator::Allocation;
using emulator::BuiltinCall;
using emulator::Dim3;
using emulator::Launch;
using emulator::OperationPtr;

constexpr std::string_view kPrefix = "__cudaCDP2";

// The stream handles that device code can name without creating them.
constexpr uint64_t kPerThread = 2;
constexpr uint64_t kTail = 3;
constexpr uint64_t kFireAndForget = 4;

/// One thread's call of the device runtime.
struct DeviceCall {
  BuiltinCall& call;
  unsigned lane;
  GridRequests& grid;

  Launch& launch() const { return call.warp.launch(); }
  template <class T = uint64_t>
  T argument(size_t n) const {
    return call.argument<T>(n, lane);
  }
  uint64_t block() const { return launch().config().grid.linear(call.warp.block.index()); }
  uint64_t thread() const { return block() << 10 | (call.warp.index * emulator::kWarpSize + lane); }

  /// Stores a result through the pointer that is the first argument.
  template <class T>
  uint64_t give(T value) const {
    require(argument(0) != 0);
    accessLane(call.warp, {call.op.site, emulator::AccessKind::Store, ptx::Space::Generic, sizeof value, 1}, lane,
               argument(0), &value);
    return cudaSuccess;
  }

  /// The default stream is shared by a block.
  uint64_t stream(size_t n) const {
    const uint64_t handle = argument(n);
    if (handle == kFireAndForget) return ++grid.lastHandle;
    if (handle == kPerThread) return uint64_t{1} << 62 | thread();
    require(handle <= grid.lastHandle, cudaErrorInvalidResourceHandle);
    return handle < kPerThread ? uint64_t{1} << 63 | block() : handle;
  }

  uint64_t queue(DeviceRequest request) const {
    grid.queued.push_back(std::move(request));
    return cudaSuccess;
  }

  emulator::Strided range(size_t n, uint64_t size) const {
    Allocation* allocation = machine().memory.holding(argument(n), size);
    require(allocation != nullptr);
    return {allocation->bytesAt(argument(n)), allocation};
  }
};

template <uint64_t (*Serve)(const DeviceCall&)>
void forEachThread(BuiltinCall& call) {
  auto& grids = state().grids;
  const std::scoped_lock lock(grids.mutex);
  for (const unsigned lane : emulator::LanesOf{call.lanes}) {
    const DeviceCall own{call, lane, grids.running[&call.warp.launch()]};
    try {
      call.setResult(lane, Serve(own));
    } catch (const Failure& failure) {
      call.setResult(lane, own.grid.lastErrors[own.thread()] = failure.error);
    }
  }
}

bool isValid(const PreparedLaunch& child) {
  const emulator::LaunchConfig& config = child.config;
  const auto divides = [&](unsigned axis) {
    return config.cluster[axis] != 0 && config.grid[axis] % config.cluster[axis] == 0;
  };
  return isWithin(config.grid, cudaDevAttrMaxGridDimX) && isWithin(config.block, cudaDevAttrMaxBlockDimX) &&
         config.block.volume() <=
             std::min<uint64_t>(directiveOf(*child.kernel, "maxntid").value_or(Dim3{1024}).volume(), 1024) &&
         divides(0) && divides(1) && divides(2) && child.kernel->shared().fits(config.dynamicSharedBytes) &&
         child.kernel->entry().frameBytes <= emulator::Kernel::kMaxFrameBytes;
}

bool hasEnoughRegisters(const PreparedLaunch& child) {
  const auto found = state().grids.registers.find(&child.kernel->image());
  if (found == state().grids.registers.end()) return true;
  auto& [assembly, counts, askedOfPtxas] = found->second;
  const auto [entry, isNew] = counts.try_emplace(child.kernel);
  RegisterCount& count = entry->second;
  if (isNew) count = assembly->quickCount(*child.kernel);
  const uint64_t threads = child.config.block.volume();
  if (threads <= threadsWithRegisters(count.most)) return true;
  if (!count.isExact && askedOfPtxas.insert(child.kernel).second)
    count = assembly->exactCount(*child.kernel).value_or(count);
  return threads <= threadsWithRegisters(count.least);
}

/// Gives null if it fails, and the compiled code then skips the launch.
uint64_t getParameterBuffer(const DeviceCall& call) {
  const auto refuse = [&](cudaError_t error) {
    call.grid.lastErrors[call.thread()] = error;
    return uint64_t{0};
  };
  emulator::Image& image = call.launch().kernel().image();
  const uint32_t index = image.functionAt(call.argument(0));
  emulator::Kernel* kernel = index == ptx::kNone ? nullptr : prepareKernel(image, image.module().functions[index].name);
  if (kernel == nullptr) return refuse(cudaErrorInvalidDeviceFunction);
  const Dim3 cluster = directiveOf(*kernel, "reqnctapercluster").value_or(Dim3{});
  const PreparedLaunch child{
      kernel, {call.argument<Dim3>(1), call.argument<Dim3>(2), cluster, cluster != Dim3{}, call.argument<uint32_t>(3)}};
  if (!isValid(child)) return refuse(cudaErrorInvalidConfiguration);
  if (!hasEnoughRegisters(child)) return refuse(cudaErrorLaunchOutOfResources);
  const Allocation* buffer = machine().memory.allocate({.kind = emulator::MemoryKind::Variable,
                                                        .size = std::max(kernel->parameterBytes(), 1U),
                                                        .device = call.launch().device().ordinal,
                                                        .name = "launch parameters"});
  if (buffer == nullptr) return refuse(cudaErrorLaunchPendingCountExceeded);
  call.grid.prepared.emplace(buffer->base, child);
  return buffer->base;
}

uint64_t launchChild(const DeviceCall& call) {
  state().hasConcurrency = true;
  auto entry = call.grid.prepared.extract(call.argument(0));
  require(!entry.empty());
  Allocation& buffer = *machine().memory.holding(entry.key());
  entry.mapped().config.parameters.assign(buffer.bytes, buffer.bytes + buffer.size);
  machine().memory.free(buffer);
  const auto make = [child = std::move(entry.mapped())](const emulator::HostStack& site) {
    return std::make_shared<emulator::Grid>(*child.kernel, child.config, site);
  };
  return call.queue({.key = call.stream(1), .make = make});
}

uint64_t copyMemory(const DeviceCall& call) {
  const emulator::Box box{call.argument(2)};
  if (box.width == 0) return cudaSuccess;
  const auto make = [&device = call.launch().device(), to = call.range(0, box.width), from = call.range(1, box.width),
                     box](const emulator::HostStack& site) {
    return std::make_shared<emulator::Copy>(site, device, to, from, box);
  };
  return call.queue({.key = call.stream(4), .make = make});
}

uint64_t setMemory(const DeviceCall& call) {
  const emulator::Box box{call.argument(2)};
  if (box.width == 0) return cudaSuccess;
  const auto make = [&device = call.launch().device(), to = call.range(0, box.width), box,
                     value = call.argument<uint8_t>(1)](const emulator::HostStack& site) {
    return std::make_shared<emulator::Fill>(site, device, to, box, value);
  };
  return call.queue({.key = call.stream(3), .make = make});
}

uint64_t allocateFromHeap(const DeviceCall& call) {
  const emulator::Device& device = call.launch().device();
  const uint64_t size = call.argument(1);
  const uint64_t used = machine().memory.bytesInUse(device.ordinal, emulator::MemoryKind::Heap);
  require(size <= device.heapLimit && used + size <= device.heapLimit, cudaErrorMemoryAllocation);
  const Allocation* block = machine().memory.allocate({emulator::MemoryKind::Heap, size, device.ordinal});
  require(block != nullptr, cudaErrorMemoryAllocation);
  return call.give(block->base);
}

void freeToHeap(BuiltinCall& call) {
  findBuiltin(machine(), "free")(call);
  for (const unsigned lane : emulator::LanesOf{call.lanes}) call.setResult(lane, cudaSuccess);
}

uint64_t createHandle(const DeviceCall& call) { return call.give(++call.grid.lastHandle); }
uint64_t destroyHandle(const DeviceCall& call) {
  require(call.argument(0) <= call.grid.lastHandle, cudaErrorInvalidResourceHandle);
  return cudaSuccess;
}
uint64_t recordEvent(const DeviceCall& call) { return call.queue({call.argument(0), call.stream(1), true}); }
uint64_t waitForEvent(const DeviceCall& call) { return call.queue({call.stream(0), call.argument(1)}); }
uint64_t getDevice(const DeviceCall& call) { return call.give(call.launch().device().ordinal); }
uint64_t getDeviceCount(const DeviceCall& call) { return call.give(deviceCount()); }
uint64_t getAttribute(const DeviceCall& call) {
  return call.give(gpu().attribute(call.argument<int>(1), call.argument<int>(2)));
}
uint64_t getLastError(const DeviceCall& call) {
  const auto entry = call.grid.lastErrors.extract(call.thread());
  return entry.empty() ? cudaSuccess : entry.mapped();
}
uint64_t peekAtLastError(const DeviceCall& call) { return call.grid.lastErrors[call.thread()]; }

bool usesDeviceRuntime(const emulator::Operation& operation) {
  if (operation.kind != emulator::Operation::Kind::Launch) return false;
  const emulator::Kernel& kernel = dynamic_cast<const Launch&>(operation).kernel();
  const std::vector<ptx::Function>& functions = kernel.image().module().functions;
  const auto isImport = [](const ptx::Function& function) {
    return !function.hasBody && function.name.starts_with(kPrefix);
  };
  const auto callsImport = [&](const ptx::Instruction& instruction) {
    const ptx::Operand* callee = instruction.opcode() == ptx::Opcode::Call ? emulator::calleeOf(instruction) : nullptr;
    return callee != nullptr && callee->is(ptx::Operand::Kind::Function) && isImport(functions[callee->index]);
  };
  return std::ranges::any_of(functions, isImport) &&
         std::ranges::any_of(kernel.routines(), [&](const emulator::Routine& routine) {
           return std::ranges::any_of(routine.code.instructions, callsImport);
         });
}

std::vector<DeviceRequest> takeRequestsOf(const emulator::Operation& grid) {
  auto& grids = state().grids;
  const std::scoped_lock lock(grids.mutex);
  auto entry = grids.running.extract(&grid);
  return entry.empty() ? std::vector<DeviceRequest>() : std::move(entry.mapped().queued);
}

/// Gives the operation that follows all that an ended grid asked for, or null if it asked for nothing.
OperationPtr submitRequests(const OperationPtr& grid, Context& context, uint64_t stream) {
  std::vector<DeviceRequest> requests = takeRequestsOf(*grid);
  if (requests.empty()) return nullptr;
  std::ranges::stable_partition(requests, [](const DeviceRequest& request) { return request.key != kTail; });
  std::vector<OperationPtr> ends{grid};
  std::map<uint64_t, OperationPtr> latest;
  for (const DeviceRequest& request : requests) {
    const Placement own{context, stream,
                        request.key == kTail ? std::exchange(ends, {grid})
                                             : std::vector{grid, request.replaces ? nullptr : latest[request.key],
                                                           latest[request.follows]}};
    const OperationPtr child =
        request.make ? own.submit(request.make(grid->caller)) : submitMarker(own.predecessors, stream);
    ends.push_back(latest[request.key] = submitDescendants(child, own));
  }
  return submitMarker(ends, stream);
}

}  // namespace

void expectChildLaunches(const emulator::Image& image, std::shared_ptr<const Assembly> assembly) {
  const std::scoped_lock lock(state().grids.mutex);
  state().grids.registers.insert_or_assign(&image, ChildRegisters{std::move(assembly)});
}

void addDeviceRuntime(emulator::Machine& machine) {
  const auto add = [&](std::string_view name, emulator::Builtin builtin) {
    machine.builtins[std::string(kPrefix).append(name)] = builtin;
  };
  add("GetParameterBufferV2", forEachThread<getParameterBuffer>);
  add("StreamCreateWithFlags", forEachThread<createHandle>);
  add("StreamDestroy", forEachThread<destroyHandle>);
  add("EventCreateWithFlags", forEachThread<createHandle>);
  add("EventDestroy", forEachThread<destroyHandle>);
  add("GetDevice", forEachThread<getDevice>);
  add("GetDeviceCount", forEachThread<getDeviceCount>);
  add("DeviceGetAttribute", forEachThread<getAttribute>);
  add("GetLastError", forEachThread<getLastError>);
  add("PeekAtLastError", forEachThread<peekAtLastError>);
  add("Malloc", forEachThread<allocateFromHeap>);
  add("Free", freeToHeap);
  for (const std::string suffix : {"", "_ptsz"}) {
    add("LaunchDeviceV2" + suffix, forEachThread<launchChild>);
    add("EventRecord" + suffix, forEachThread<recordEvent>);
    add("EventRecordWithFlags" + suffix, forEachThread<recordEvent>);
    add("StreamWaitEvent" + suffix, forEachThread<waitForEvent>);
    add("MemcpyAsync" + suffix, forEachThread<copyMemory>);
    add("MemsetAsync" + suffix, forEachThread<setMemory>);
  }
}

OperationPtr submitDescendants(const OperationPtr& launch, const Placement& placement) {
  if (!usesDeviceRuntime(*launch)) return launch;
  // The program may unload the module meanwhile. The second call finds no requests, and ends the deferred work.
  const auto next = [launch, &context = placement.context, stream = placement.stream,
                     image = dynamic_cast<const Launch&>(*launch).kernel().image().shared_from_this()](
                        const OperationPtr& /*latest*/) { return submitRequests(launch, context, stream); };
  return submitDeferred({placement.context, placement.stream, {launch}}, launch->caller, next);
}

}  // namespace cudaemu::device
