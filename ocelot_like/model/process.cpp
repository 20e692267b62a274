#include "ocelot_like/model/process.h"

#include <execinfo.h>
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include "emulator/code/instruction_set.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/model/tools.h"

namespace cudaemu::model {
namespace {

std::atomic<Process*> started = nullptr;

config::Configuration readConfiguration() {
  const char* settings = std::getenv(config::kSettingsVariable);
  if (settings == nullptr) return config::load({}).configuration;
  config::Configuration configuration;
  config::applyJson(configuration, settings, config::kSettingsVariable);
  return configuration;
}

unsigned workerCount(const config::Configuration& configuration) {
  if (configuration.workers != 0) return static_cast<unsigned>(configuration.workers);
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? static_cast<unsigned>(CPU_COUNT(&allowed)) : 1;
}

const emulator::InstructionSet& instructionSet(const config::Configuration& configuration) {
  const emulator::InstructionSet* set = emulator::findInstructionSet(configuration.simd);
  if (set == nullptr)
    throw config::Error(fmt::format("executive.simd is {}, which this CPU or this build lacks", configuration.simd));
  return *set;
}

}  // namespace

Process::Process()
    : configuration_(readConfiguration()),
      reporter_(configuration_),
      ownedTools_(makeTools(configuration_, reporter_.collector())),
      memory_(tools_),
      scheduler_(workerCount(configuration_), tools_),
      machine_{memory_,
               scheduler_,
               tools_,
               instructionSet(configuration_),
               static_cast<uint64_t>(configuration_.seed),
               configuration_.kernelTimeout} {
  for (const auto& tool : ownedTools_) tools_.push_back(tool.get());
  for (int ordinal = 0; ordinal < configuration_.deviceCount; ++ordinal) contexts_.emplace_back(machine_, ordinal);
}

Process& Process::get() {
  static Process& process = *[] {
    try {
      return started = new Process;
    } catch (const config::Error& error) {
      std::fputs(fmt::format("cudaemu: {}\n", error.what()).c_str(), stderr);
      std::fflush(nullptr);
      _exit(config::kBadUsageStatus);
    }
  }();
  return process;
}

Process* Process::ifStarted() { return started; }

Context& Process::context() {
  require(!contexts_.empty(), cudaErrorNoDevice);
  Context& context = contexts_[static_cast<size_t>(thisThread().device)];
  context.requireHealthy();
  return context;
}

emulator::HostStack Process::callerOf(const char* function) const {
  emulator::HostStack stack{function};
  if (configuration_.checksAnything())
    stack.depth = static_cast<uint8_t>(backtrace(stack.returnAddresses.data(), emulator::HostStack::kMaxFrames));
  return stack;
}

int Process::conclude(int programStatus) {
  scheduler_.waitUntilIdle();
  for (Context& context : contexts_) context.device.flushPrinted();
  return reporter_.conclude(programStatus);
}

ThreadState& thisThread() {
  thread_local ThreadState state;
  return state;
}

}  // namespace cudaemu::model
