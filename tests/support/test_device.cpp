#include "tests/support/test_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "emulator/execution/grid.h"
#include "emulator/execution/instruction_set.h"
#include "emulator/program/image.h"
#include "ptx/parser/parser.h"

namespace cudaemu::tests {

TestDevice::TestDevice(TestOptions options)
    : tools(std::move(options.tools)),
      scheduler(options.workers, tools),
      machine{memory, scheduler, tools, *emulator::findInstructionSet(options.simd), options.seed} {}

uint64_t TestDevice::allocate(size_t bytes) { return memory.allocate({.size = bytes})->base; }

emulator::FaultKind TestDevice::run(std::string_view ptx, const TestLaunch& launch) {
  const char* header =
      ptx.find(".version") == std::string_view::npos ? ".version 9.0 .target sm_90a .address_size 64 " : "";
  const auto module = std::make_shared<const ptx::Module>(ptx::parse(header + std::string(ptx)));
  const auto image = std::make_shared<emulator::Image>(device, module);
  const auto entry = std::find_if(module->functions.rbegin(), module->functions.rend(),
                                  [](const ptx::Function& function) { return function.isKernel; });
  emulator::Kernel& kernel = *image->kernel(entry->name);
  emulator::LaunchConfig config{.grid = launch.grid,
                                .block = launch.block,
                                .cluster = launch.cluster,
                                .hasExplicitCluster = launch.cluster.volume() > 1,
                                .dynamicSharedBytes = launch.dynamicSharedBytes};
  config.parameters.resize(kernel.parameterBytes());
  for (size_t n = 0; n < std::min(launch.arguments.size(), kernel.parameters().size()); ++n) {
    const emulator::Extent place = kernel.parameters()[n];
    std::memcpy(&config.parameters[place.begin], &launch.arguments[n], std::min(place.size, 8U));
  }
  std::vector<emulator::OperationPtr> operations;
  const auto submit = [&](std::span<const emulator::OperationPtr> predecessors) {
    auto grid = std::make_shared<emulator::Grid>(kernel, config, emulator::HostStack{});
    scheduler.submit(grid, predecessors);
    operations.push_back(std::move(grid));
  };
  submit({});
  if (launch.second == TestLaunch::Second::Ordered) submit(std::array{operations[0]});
  if (launch.second == TestLaunch::Second::Late) scheduler.waitQuietly(*operations[0]);
  if (launch.second == TestLaunch::Second::Unordered || launch.second == TestLaunch::Second::Late) submit({});
  if (launch.second == TestLaunch::Second::Dependent) {
    const auto start = std::make_shared<emulator::Operation>();
    scheduler.submit(start, {});
    config.earlyStart = {start->note, {{operations[0]->note}}};
    submit(std::array{operations[0], start});
  }
  for (const emulator::OperationPtr& operation : operations) scheduler.wait(*operation);
  // The worker lets go last, and the image needs the device.
  while (std::ranges::any_of(operations, [](const auto& operation) { return operation.use_count() > 1; }))
    std::this_thread::yield();
  const emulator::FaultKind fault = device.fault();
  device.clearFault();
  return fault;
}

std::string kernelWith(std::string_view body, std::string_view declarations) {
  return fmt::format(R"({} .visible .entry test(.param .u64 first, .param .u64 second) {{
    .reg .pred %p<100>; .reg .b32 %r<100>; .reg .f32 %f<100>; .reg .b64 %rd<100>;
    mov.u32 %r0, %tid.x; ld.param.u64 %rd0, [first]; ld.param.u64 %rd1, [second]; mad.wide.u32 %rd2, %r0, 4, %rd0;
    {}
    ret; }})",
                     declarations, body);
}

}  // namespace cudaemu::tests
