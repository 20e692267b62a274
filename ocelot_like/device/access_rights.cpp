#include "ocelot_like/device/access_rights.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/collector.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/virtual_memory.h"

namespace cudaemu::device {

/// The allocations of other devices that one may not use. Launches share it for as long as its grounds hold.
struct ForeignMemory {
  explicit ForeignMemory(const Context& context);

  bool holdsFor(const Context& context) const;

  std::set<int> peers;
  std::map<Pool*, bool> openPools;            ///< Their allocations keep them alive.
  std::vector<AccessRights::Denial> denials;  ///< In the order of their addresses.
};

namespace {

bool isOpenTo(Pool& pool, const Context& context) {
  return pool.access[{cudaMemLocationTypeDevice, context.device.ordinal}] != cudaMemAccessFlagsProtNone;
}

const AccessRights::Denial* denialAmong(std::span<const AccessRights::Denial> denials, uint64_t address, bool writes) {
  const auto found = std::ranges::upper_bound(denials, address, {}, &AccessRights::Denial::end);
  return found != denials.end() && found->begin <= address && (writes || !found->allowsReads) ? &*found : nullptr;
}

class RightsObserver final : public emulator::LaunchObserver {
 public:
  RightsObserver(const emulator::Launch& launch, AccessRights rights) : launch_(launch), rights_(std::move(rights)) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<Blocks>(*this); }

 private:
  struct Blocks final : emulator::BlockObserver {
    explicit Blocks(RightsObserver& observer) : owner(observer) {}

    void onAccesses(const emulator::BlockView& block, std::span<const emulator::Access> log,
                    bool /*closesInterval*/) override {
      for (const emulator::Access& access : log) {
        if (access.place == emulator::Place::Global) owner.check(block, access);
      }
    }

    RightsObserver& owner;
  };

  void check(const emulator::BlockView& block, const emulator::Access& access) {
    const emulator::Allocation& memory = *access.allocation;
    if (memory.kind == emulator::MemoryKind::Device && memory.device == launch_.device().ordinal) return;
    const bool writes = access.kind != emulator::AccessKind::Load;
    for (const unsigned lane : emulator::LanesOf{access.lanes}) {
      const AccessRights::Denial* denial = rights_.denialOf(access.address(lane), writes);
      if (denial == nullptr || hasFaulted_.exchange(true)) continue;
      std::vector sites{
          analysis::deviceSite(writes ? "write" : "read", writes ? "writes" : "reads", launch_,
                               {access.site, access.path, block.index(), access.warp * emulator::kWarpSize + lane})};
      analysis::addHistory(sites, memory);
      analysis::Finding finding = analysis::launchFinding(
          "invalid-address", writes ? "write of an invalid address" : "read of an invalid address", launch_,
          std::move(sites));
      finding.notes.push_back(fmt::format("The address {}. The kernel runs on device {}, and {}.",
                                          describePosition(memory, access.address(lane), access.size),
                                          launch_.device().ordinal, denial->why));
      finding.hint = denial->hint;
      collector().add(std::move(finding));
      launch_.device().setFault(emulator::FaultKind::InvalidAddress);
    }
  }

  const emulator::Launch& launch_;
  const AccessRights rights_;
  std::atomic<bool> hasFaulted_ = false;
};

class RightsChecker final : public emulator::Tool {
 public:
  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& launch) override {
    if (Context::all().size() == 1 && state().reservations.empty()) return nullptr;
    const auto runsIt = [&](const Context* context) { return &context->device == &launch.device(); };
    AccessRights rights(**std::ranges::find_if(Context::all(), runsIt));
    return rights.deniesNothing() ? nullptr : std::make_unique<RightsObserver>(launch, std::move(rights));
  }

  emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) override {
    emulator::Subscription wanted;
    if (site.instruction->hasEffect(ptx::kReads | ptx::kWrites))
      wanted[emulator::Place::Global] = emulator::Subscription::Delivery::Logged;
    return wanted;
  }
};

}  // namespace

ForeignMemory::ForeignMemory(const Context& context) : peers(context.settings.peers) {
  const int ordinal = context.device.ordinal;
  for (const auto& [base, ownership] : state().accounts.ownerships) {
    const emulator::Allocation& memory = *ownership.allocation;
    if (memory.kind != emulator::MemoryKind::Device || memory.device == ordinal || ownership.graphMemory != nullptr)
      continue;
    if (ownership.pool) openPools[ownership.pool.get()] = isOpenTo(*ownership.pool, context);
    if (ownership.pool && !openPools[ownership.pool.get()]) {
      denials.push_back({base, base + memory.size, false, "the memory is from another device's pool",
                         "call cudaMemPoolSetAccess for the pool; peer access does not cover it"});
    } else if (!ownership.pool && !peers.contains(memory.device)) {
      denials.push_back({base, base + memory.size, false, "the memory is another device's",
                         "call cudaSetDevice for the memory's device first, or cudaDeviceEnablePeerAccess"});
    }
  }
}

bool ForeignMemory::holdsFor(const Context& context) const {
  const auto isUnchanged = [&](const auto& entry) { return isOpenTo(*entry.first, context) == entry.second; };
  return peers == context.settings.peers && std::ranges::all_of(openPools, isUnchanged);
}

AccessRights::AccessRights(const Context& context) {
  if (deviceCount() > 1) {
    std::shared_ptr<const ForeignMemory>& kept = state().accounts.foreignMemory[context.device.ordinal];
    if (!kept || !kept->holdsFor(context)) kept = std::make_shared<const ForeignMemory>(context);
    foreign_ = kept;
  }
  addMappings(context.device.ordinal);
  std::ranges::sort(mappings_, {}, &Denial::begin);
}

bool AccessRights::deniesNothing() const { return mappings_.empty() && (!foreign_ || foreign_->denials.empty()); }

void AccessRights::addMappings(int ordinal) {
  for (const auto& [base, reservation] : state().reservations) {
    if (deviceCount() == 1 && !reservation->hasReadOnlyPages) continue;
    for (uint64_t address = base; const VirtualPage& page : reservation->pages) {
      address += kVirtualPageBytes;
      const auto own = page.access.find(ordinal);
      const bool mayRead = own != page.access.end();
      if (page.access.empty() || (mayRead && own->second == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)) continue;
      mappings_.push_back({address - kVirtualPageBytes, address, mayRead,
                           mayRead ? "that may only read the mapping" : "that has no access to the mapping",
                           "give the device the access that it needs with cuMemSetAccess"});
    }
  }
}

const AccessRights::Denial* AccessRights::denialOf(uint64_t address, bool writes) const {
  const Denial* denial = foreign_ ? denialAmong(foreign_->denials, address, writes) : nullptr;
  return denial != nullptr ? denial : denialAmong(mappings_, address, writes);
}

std::unique_ptr<emulator::Tool> makeAccessRightsChecker() { return std::make_unique<RightsChecker>(); }

}  // namespace cudaemu::device
