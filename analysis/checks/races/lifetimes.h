#pragma once

#include <map>
#include <tuple>

#include "analysis/findings/collector.h"
#include "analysis/ordering/causality.h"
#include "analysis/source/sites.h"

namespace cudaemu::analysis {

/// Finds uses of what may not exist at the time: the shared memory of another block of the cluster, which may not have
/// started or may have exited, and an mbarrier that may not be initialised yet. Any barrier shows how far a thread has
/// come, even a relaxed one.
class Lifetimes {
 public:
  /// Some lanes' access, or their operation on an mbarrier.
  struct Use {
    uint64_t address;
    Stamp stamp;
    Mask lanes;
    DevicePoint point;
    bool isStrongWrite = false;
  };

  Lifetimes(const emulator::Launch& launch, LaunchFindings& findings) : launch_(launch), findings_(findings) {}

  void start();
  /// The address is in another block.
  void reach(const Causality& causality, const Use& use);
  void initialiseMbarrier(const Causality& causality, const Use& use);
  void useMbarrier(const Causality& causality, const Use& use);
  /// A block polls its own memory, so it may have learnt of any strong write there.
  void poll(uint32_t block);
  void end(const Causality& causality);

 private:
  struct Owner {
    std::map<std::tuple<uint32_t, Actor, Mask, bool>, Use> uses;  ///< Each actor's latest.
    bool hasExited = false;
    bool polls = false;
  };

  void report(const Use& use, uint32_t block, bool mayHaveExited);

  const emulator::Launch& launch_;
  LaunchFindings& findings_;
  std::map<uint32_t, Owner> owners_;
  std::map<uint32_t, Use> initialisations_;
};

}  // namespace cudaemu::analysis
