#include "emulator/execution/decode.h"

#include <algorithm>

#include "emulator/execution/decoder.h"
#include "emulator/tool/tool.h"

namespace cudaemu::emulator {
namespace {

void subscribe(Program& program, Site& site, const std::vector<Tool*>& tools) {
  for (size_t n = 0; n < tools.size(); ++n) {
    const Subscription wanted = tools[n]->subscribe(*program.kernel, site);
    const auto watcher = static_cast<Watchers>(1U << n);
    if (wanted.execution) site.execution |= watcher;
    if (wanted.synchronisation) site.synchronisation |= watcher;
    if (wanted.tally && !site.isTallied()) site.tally = program.tallies++;
    site.wantsValues |= wanted.values;
    site.tracksDefinedness |= wanted.definedness;
    site.watchesAccesses |= wanted.definedness && site.instruction->hasEffect(ptx::kReads | ptx::kWrites);
    site.watchesAccesses |= wanted.definedness && site.instruction->opcode() == ptx::Opcode::Call;  // For `printf`.
    for (unsigned place = 0; place < kPlaces; ++place) {
      if (wanted.accesses[place] == Subscription::Delivery::Logged) site.logged[place] |= watcher;
      if (wanted.accesses[place] == Subscription::Delivery::Immediate) site.immediate[place] |= watcher;
      site.sorts[place] |= wanted.sorts[place];
      site.watchesAccesses |= wanted.accesses[place] != Subscription::Delivery::None || wanted.sorts[place] != 0;
      program.loggers |= site.logged[place];
    }
  }
  program.tracksDefinedness |= site.tracksDefinedness;
  program.followsLoads |= site.tracksDefinedness && !site.instruction->hasEffect(ptx::kWrites);
  program.synchronisationWatchers |= site.synchronisation;
}

std::shared_ptr<const Program> decode(const Kernel& kernel, const std::vector<Tool*>& tools) {
  auto program = std::make_shared<Program>();
  program->kernel = &kernel;
  program->constants.grow(0);  // Warps offset its address, so even with no constants it must have one.
  for (const Routine& routine : kernel.routines()) {
    program->routines.push_back({.routine = &routine, .firstSite = static_cast<uint32_t>(program->sites.size())});
    for (const ptx::Instruction& instruction : routine.code.instructions) {
      program->sites.push_back({&routine, &instruction, static_cast<uint32_t>(program->sites.size())});
    }
  }
  for (Site& site : program->sites) subscribe(*program, site, tools);
  const bool packs = std::ranges::none_of(tools, [&](Tool* tool) { return tool->inspectsRegisters(kernel); });
  program->isPacked = packs;
  program->isCompilable = packs && std::ranges::none_of(program->sites, [](const Site& site) {
                            return site.execution != 0 && site.instruction->hasEffect(ptx::kJumps);
                          });
  Decoder decoder(*program, packs);
  for (DecodedRoutine& routine : program->routines) decoder.decode(routine);
  return program;
}

}  // namespace

std::shared_ptr<const Program> programFor(Kernel& kernel, const std::vector<Tool*>& tools) {
  unsigned revision = 0;
  for (const Tool* tool : tools) revision += tool->revision();
  return kernel.program(tools, revision, [&] { return decode(kernel, tools); });
}

}  // namespace cudaemu::emulator
