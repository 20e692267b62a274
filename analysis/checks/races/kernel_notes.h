#pragma once

#include "analysis/checks/races/pointer_origins.h"
#include "analysis/checks/races/used_loads.h"
#include "analysis/known/known_findings.h"
#include "analysis/shadow/strong_reads.h"

namespace cudaemu::analysis {

/// What the race check works out from a kernel's text.
struct KernelNotes {
  explicit KernelNotes(const emulator::Kernel& kernel)
      : image(kernel.image().weak_from_this()),
        facts(kernel, hasKnownBlockOrder(kernel)),
        origins(kernel),
        usedLoads(kernel.entry().code) {
    for (const emulator::Routine& routine : kernel.routines())
      std::ranges::copy(traitsOf(routine), std::back_inserter(traits));
  }

  bool isWeakInput(uint32_t site) const { return origins.readsInput(site) && !traits[site].isStrong; }

  std::weak_ptr<emulator::Image> image;  ///< Once it is gone, another kernel may have the same address.
  KernelFacts facts;
  PointerOrigins origins;
  UsedLoads usedLoads;
  std::vector<Traits> traits;                 ///< By site.
  mutable std::atomic<uint64_t> threads = 0;  ///< Roughly, how many have been launched.
};

/// Where an instruction's accesses can fall, and whether it orders threads.
struct Reaching {
  explicit Reaching(const ptx::Instruction& instruction) {
    using ptx::Space;
    const ptx::Opcode opcode = instruction.opcode();
    const ptx::Family family = ptx::factsOf(opcode).family;
    // What a barrier that waits orders is known when it opens.
    synchronises =
        opcode != ptx::Opcode::BarSync && opcode != ptx::Opcode::BarRed &&
        (family == ptx::Family::Synchronise || instruction.mnemonic->semantics.group != ptx::AsyncGroup::None);
    if (!instruction.hasEffect(ptx::kReads | ptx::kWrites)) return;
    const Space space = family == ptx::Family::Memory ? instruction.mnemonic->space() : Space::Generic;
    global = space == Space::Global || space == Space::Generic;
    constant = space == Space::Const;
    shared = space == Space::Shared || space == Space::SharedCluster || space == Space::Generic;
  }

  bool synchronises = false;
  bool global = false;
  bool constant = false;  ///< Only other operations can write there.
  bool shared = false;
};

}  // namespace cudaemu::analysis
