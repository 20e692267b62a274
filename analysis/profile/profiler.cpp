// The engines tally only the last instruction of each straight run, and the rest are worked out from it. Accesses are
// logged. So a profiled kernel is still compiled.

#include "analysis/profile/profiler.h"

#include <algorithm>
#include <chrono>

#include "analysis/common/names.h"
#include "analysis/common/per_program.h"
#include "analysis/profile/requests.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/memory.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;
using emulator::kWarpSize;
using emulator::Launch;
using emulator::Mask;
using emulator::Place;
using emulator::Site;
using ptx::Family;
using ptx::Opcode;

/// Whether other lanes, or only some of the same, may execute the next instruction.
bool endsRun(const Site& site) {
  const ptx::Function& code = site.routine->code;
  const auto next = static_cast<uint32_t>(site.instruction - code.instructions.data() + 1);
  return site.instruction->hasEffect(ptx::kJumps | ptx::kSuspends) || next == code.instructions.size() ||
         std::ranges::count(code.labels, next, &ptx::Label::position) != 0;
}

bool isOneOf(const Site& site, std::initializer_list<Opcode> opcodes) {
  return std::ranges::count(opcodes, site.instruction->opcode()) != 0;
}

/// Textures, bulk copies and `wgmma` reach memory by other ways.
bool makesRequests(const Site& site) {
  using enum Opcode;
  const ptx::Space space = site.mnemonic().space();
  return isOneOf(site, {Ld, Ldu, St, Atom, Red, CpAsync, Ldmatrix, Stmatrix, WmmaLoad, WmmaStore}) &&
         space != ptx::Space::Param && space != ptx::Space::Const && space != ptx::Space::Local;
}

/// An earlier load or store of the same run whose requests always cost what this one's do: they have the same lanes and
/// register, and lie whole sectors or words away. Unrolled loops are full of these, and only the first need be logged.
const Site* earlierTwin(const Site& site) {
  constexpr uint32_t kFarthest = 256;
  const auto addressOf = [](const Site& each) -> const ptx::Operand* {
    if (!isOneOf(each, {Opcode::Ld, Opcode::St}) || each.instruction->isGuarded() || each.mnemonic().types.empty())
      return nullptr;
    const ptx::Operand& address = each.instruction->operands[each.instruction->hasDestination() ? 1 : 0];
    return address.elements.size() == 1 ? &address : nullptr;
  };
  const auto sizeOf = [](const Site& each) {
    return ptx::bytesOf(each.mnemonic().types[0]) * each.mnemonic().vectorSize;
  };
  const ptx::Operand* address = addressOf(site);
  const ptx::Space space = site.mnemonic().space();
  if (address == nullptr || (space != ptx::Space::Global && space != ptx::Space::Shared)) return nullptr;
  const ptx::Operand& base = address->elements[0];
  const int64_t unit = space == ptx::Space::Global ? kSectorBytes : kBankBytes;
  const auto position = static_cast<uint32_t>(site.instruction - site.routine->code.instructions.data());
  uint32_t reach = std::min(position, kFarthest);
  for (const ptx::Label& label : site.routine->code.labels) {
    if (label.position <= position) reach = std::min(reach, position - label.position);
  }
  std::vector<ptx::RegisterId> written;
  for (uint32_t distance = 1; distance <= reach; ++distance) {
    const Site& other = *(&site - distance);
    written.clear();
    other.instruction->collectDefinitions(written);
    if (other.instruction->hasEffect(ptx::kJumps | ptx::kSuspends) ||
        (base.is(ptx::Operand::Kind::Register) && std::ranges::count(written, base.index) != 0))
      break;
    const ptx::Operand* its = addressOf(other);
    if (its != nullptr && its->elements[0] == base && other.mnemonic().space() == space &&
        sizeOf(other) == sizeOf(site) && its->value % unit == address->value % unit)
      return &other;
  }
  return nullptr;
}

std::string_view classOf(const Site& site) {
  using enum Opcode;
  const ptx::Mnemonic& mnemonic = site.mnemonic();
  const ptx::Type type = mnemonic.types.empty() ? ptx::Type::B32 : mnemonic.types.back();
  switch (ptx::factsOf(mnemonic.opcode).family) {
    case Family::Convert: return "convert";
    case Family::Move:
    case Family::Stack: return "move";
    case Family::Async: return "async";
    case Family::Texture: return "texture";
    case Family::Control: return "control";
    case Family::Synchronise: return "synchronise";
    case Family::Collective: return "collective";
    case Family::Matrix: return "matrix";
    case Family::Memory:
      if (mnemonic.space() == ptx::Space::Param) return "move";
      if (isOneOf(site, {Atom, Red})) return "atomic";
      return site.instruction->hasEffect(ptx::kWrites) ? "store" : "load";
    default:
      if (!ptx::isFloat(type)) return "integer";
      if (isOneOf(site, {Div, Rcp, Sqrt, Rsqrt, Sin, Cos, Ex2, Lg2, Tanh})) return "special";
      if (type == ptx::Type::F64) return "f64";
      return type == ptx::Type::F32 ? "f32" : "f16";
  }
}

struct KernelFacts {
  struct SiteFacts {
    uint32_t line = 0;
    uint32_t accessor = ptx::kNone;  ///< Numbers those that make requests. Twins share one.
    bool isLogged = false;
    std::string_view mixClass;
    bool isBranch = false;
    bool isBarrier = false;
  };

  explicit KernelFacts(const emulator::Program& program)
      : signature(demangle(program.kernel->name())), function(functionName(program.kernel->name())) {
    using enum Opcode;
    std::map<SourceLine, uint32_t> numbers;
    for (const Site& site : program.sites) {
      const StackFrame frame = ownFrame(*program.kernel, site);
      const SourceLine line{frame.file, frame.file.empty() ? site.instruction->line : frame.line};
      const auto [entry, isNew] = numbers.try_emplace(line, lines.size());
      if (isNew) lines.push_back(line);
      const Site* twin = earlierTwin(site);
      const bool isLogged = twin == nullptr && makesRequests(site);
      uint32_t accessor = isLogged ? accessors++ : ptx::kNone;
      if (twin != nullptr) accessor = sites[twin->id].accessor;
      sites.push_back({entry->second, accessor, isLogged, classOf(site),
                       isOneOf(site, {BrxIdx}) || (isOneOf(site, {Bra, Ret, Exit}) && site.instruction->isGuarded()),
                       isOneOf(site, {BarSync, BarRed, BarArrive, BarrierClusterWait})});
    }
  }

  std::string signature;
  std::string function;
  std::vector<SourceLine> lines;
  std::vector<SiteFacts> sites;
  uint32_t accessors = 0;
};

/// The requests of one instruction, in one space.
class Requests {
 public:
  /// Most have the same pattern as the one before, moved by whole sectors, and so the same cost.
  void add(Place place, Mask lanes, uint64_t base, const uint32_t* offsets, unsigned size) {
    const uint32_t leader = offsets[emulator::firstLane(lanes)];
    const auto phase = static_cast<uint32_t>(base + leader) % (place == Place::Global ? kSectorBytes : kBankBytes);
    uint32_t difference = (lanes ^ lanes_) | (phase ^ phase_);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) difference |= (offsets[lane] - leader) ^ pattern_[lane];
    if (difference != 0) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) pattern_[lane] = offsets[lane] - leader;
      lanes_ = lanes;
      phase_ = phase;
      latest_ =
          place == Place::Global ? countSectors(lanes, base, offsets) : countBankConflicts(lanes, base, offsets, size);
    }
    cost += latest_;
  }

  uint64_t count = 0;
  uint64_t cost = 0;  ///< Sectors, or bank conflicts.

 private:
  std::array<uint32_t, kWarpSize> pattern_{};
  Mask lanes_ = 0;
  uint32_t phase_ = 0;
  unsigned latest_ = 0;
};

/// What the blocks that run in one place have done.
struct BlockCounts {
  struct Accessor {
    Requests global;
    Requests shared;
    uint64_t atomics = 0;
  };

  const emulator::BlockView* place = nullptr;
  uint64_t blocks = 0;
  std::vector<Accessor> accessors;
};

class BlockProfiler final : public emulator::BlockObserver {
 public:
  BlockProfiler(const KernelFacts& facts, BlockCounts& counts) : facts_(facts), counts_(counts) {}

  void onStart(const emulator::BlockView& block) override {
    counts_.place = &block;
    ++counts_.blocks;
  }
  void onEnd(const emulator::BlockView& /*block*/) override { closeRequest(); }

  void onAccesses(const emulator::BlockView& /*block*/, std::span<const Access> log, bool /*closesInterval*/) override {
    for (const Access& access : log) {
      const KernelFacts::SiteFacts& site = facts_.sites[access.site->id];
      if (!site.isLogged) continue;
      BlockCounts::Accessor& accessor = counts_.accessors[site.accessor];
      if (access.kind >= emulator::AccessKind::Atomic) accessor.atomics += emulator::countLanes(access.lanes);
      if (open_.accessor != nullptr && (open_.accessor != &accessor || open_.warp != access.warp)) closeRequest();
      if (access.hasMore || open_.accessor != nullptr) {
        addPart(accessor, access);
      } else if (Requests* requests = requestsFor(accessor, access)) {
        ++requests->count;
        requests->add(access.place, access.lanes, access.base, access.offsets, access.size);
      }
    }
  }

 private:
  /// A request that spans variables or allocations comes in parts. Those share banks, but no sector.
  struct OpenRequest {
    BlockCounts::Accessor* accessor = nullptr;
    unsigned warp = 0;
    unsigned size = 0;
    bool hasGlobalPart = false;
    Mask sharedLanes = 0;
    std::array<uint32_t, kWarpSize> sharedAddresses{};
  };

  static Requests* requestsFor(BlockCounts::Accessor& accessor, const Access& access) {
    if (access.place == Place::Shared) return &accessor.shared;
    const bool isGlobal = access.place == Place::Global && access.allocation->kind != emulator::MemoryKind::Constant;
    return isGlobal ? &accessor.global : nullptr;
  }

  void addPart(BlockCounts::Accessor& accessor, const Access& access) {
    open_.accessor = &accessor;
    open_.warp = access.warp;
    const Requests* requests = requestsFor(accessor, access);
    if (requests == &accessor.global) {
      open_.hasGlobalPart = true;
      accessor.global.add(Place::Global, access.lanes, access.base, access.offsets, access.size);
    } else if (requests == &accessor.shared) {
      open_.size = access.size;
      open_.sharedLanes |= access.lanes;
      for (const unsigned lane : emulator::LanesOf{access.lanes})
        open_.sharedAddresses[lane] = static_cast<uint32_t>(access.address(lane));
    }
    if (!access.hasMore) closeRequest();
  }

  void closeRequest() {
    if (open_.accessor == nullptr) return;
    if (open_.hasGlobalPart) ++open_.accessor->global.count;
    if (open_.sharedLanes != 0) {
      ++open_.accessor->shared.count;
      open_.accessor->shared.add(Place::Shared, open_.sharedLanes, 0, open_.sharedAddresses.data(), open_.size);
    }
    open_ = {};
  }

  const KernelFacts& facts_;
  BlockCounts& counts_;
  OpenRequest open_;
};

class LaunchProfiler final : public emulator::LaunchObserver {
 public:
  LaunchProfiler(const Launch& launch, ProfilerOptions options, PerProgram<KernelFacts>& known, Collector& collector)
      : launch_(launch), options_(options), known_(known), collector_(collector) {}

  void onStart() override {
    facts_ = known_.of(launch_.program(), [&] { return std::make_shared<KernelFacts>(launch_.program()); });
    start_ = std::chrono::steady_clock::now();
  }

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override {
    const std::scoped_lock lock(mutex_);
    counts_.emplace_back().accessors.resize(facts_->accessors);
    return std::make_unique<BlockProfiler>(*facts_, counts_.back());
  }

  /// The run that a fault cuts short never reaches its tally. A stalled warp stands between runs.
  void onFault(const emulator::WarpView& warp, const emulator::Fault& fault) override {
    const bool isStall = fault.kind == emulator::FaultKind::Deadlock || fault.kind == emulator::FaultKind::Timeout;
    if (!endsLaunch(fault.kind) || isStall || fault.site == nullptr || fault.site->isTallied()) return;
    const std::scoped_lock lock(mutex_);
    cutRuns_.emplace(fault.site->id, emulator::countLanes(warp.active));
  }

  void onEnd() override {
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start_;
    std::erase_if(counts_, [](const BlockCounts& counts) { return counts.blocks == 0; });
    if (counts_.empty()) return;  // The device had failed before it.
    KernelProfile profile = summarise();
    const emulator::LaunchConfig& config = launch_.config();
    Measurements measured;
    if (options_.timesLaunches) {
      measured.kernelTimes.push_back({facts_->signature, coordinatesOf(config.grid), coordinatesOf(config.block),
                                      profile.total().instructions, static_cast<uint64_t>(elapsed.count())});
    }
    if (options_.countsLines) measured.profile.emplace(facts_->signature, std::move(profile));
    collector_.addMeasurements(measured);
  }

 private:
  emulator::Tally tallyOf(const Site& site) const {
    emulator::Tally sum;
    for (const BlockCounts& counts : counts_) {
      const emulator::Tally& tally = counts.place->tallies[site.tally];
      sum = {sum.warps + tally.warps, sum.lanes + tally.lanes, sum.partings + tally.partings};
    }
    return sum;
  }

  void addRequests(Counts& line, uint32_t number) const {
    for (const BlockCounts& counts : counts_) {
      const BlockCounts::Accessor& accessor = counts.accessors[number];
      line.globalRequests += accessor.global.count;
      line.globalSectors += accessor.global.cost;
      line.sharedRequests += accessor.shared.count;
      line.bankConflicts += accessor.shared.cost;
      line.atomics += accessor.atomics;
    }
  }

  KernelProfile summarise() const {
    std::vector<Counts> lines(facts_->lines.size());
    emulator::Tally run;
    for (size_t id = facts_->sites.size(); id-- > 0;) {
      if (const Site& site = launch_.program().sites[id]; site.isTallied()) run = tallyOf(site);
      for (auto [cut, end] = cutRuns_.equal_range(id); cut != end; ++cut)
        run = {run.warps + 1, run.lanes + cut->second};
      const KernelFacts::SiteFacts& facts = facts_->sites[id];
      Counts& line = lines[facts.line];
      if (run.warps == 0) continue;
      line.instructions += run.warps;
      line.lanes += run.lanes;
      line.mix[std::string(facts.mixClass)] += run.warps;
      if (facts.isBranch) line.branches += run.warps;
      if (facts.isBranch) line.divergentBranches += run.partings;
      if (facts.isBarrier) line.barriers += run.warps;
      if (facts.accessor != ptx::kNone) addRequests(line, facts.accessor);
    }
    const emulator::LaunchConfig& config = launch_.config();
    const Occupancy occupancy{
        config.block.volume(), launch_.kernel().shared().staticBytes() + config.dynamicSharedBytes,
        uint64_t{config.residentBlocks} * launch_.warpsPerBlock(), launch_.device().shape.warpsPerMultiprocessor};
    KernelProfile profile{.function = facts_->function, .launches = {{occupancy, 1}}};
    for (const BlockCounts& counts : counts_) profile.blocks += counts.blocks;
    for (size_t n = 0; n < lines.size(); ++n) {
      if (lines[n].instructions != 0) profile.lines.emplace(facts_->lines[n], std::move(lines[n]));
    }
    return profile;
  }

  const Launch& launch_;
  ProfilerOptions options_;
  PerProgram<KernelFacts>& known_;
  Collector& collector_;
  std::shared_ptr<const KernelFacts> facts_;
  std::chrono::steady_clock::time_point start_;
  std::mutex mutex_;
  std::deque<BlockCounts> counts_;
  std::multimap<size_t, unsigned> cutRuns_;  ///< Each one's last site, and its lanes.
};

class Profiler final : public emulator::Tool {
 public:
  Profiler(ProfilerOptions options, const std::atomic<bool>& isOn, Collector& collector)
      : options_(options), isOn_(isOn), collector_(collector) {}

  std::unique_ptr<emulator::LaunchObserver> observe(const Launch& launch) override {
    return isOn_ ? std::make_unique<LaunchProfiler>(launch, options_, known_, collector_) : nullptr;
  }

  emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const Site& site) override {
    emulator::Subscription wanted{.tally = endsRun(site)};
    if (options_.countsLines && makesRequests(site) && earlierTwin(site) == nullptr)
      wanted.accesses.fill(emulator::Subscription::Delivery::Logged);
    return wanted;
  }

 private:
  ProfilerOptions options_;
  const std::atomic<bool>& isOn_;
  Collector& collector_;
  PerProgram<KernelFacts> known_;
};

}  // namespace

std::unique_ptr<emulator::Tool> makeProfiler(ProfilerOptions options, const std::atomic<bool>& isOn,
                                             Collector& collector) {
  return std::make_unique<Profiler>(options, isOn, collector);
}

}  // namespace cudaemu::analysis
