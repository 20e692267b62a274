#include "analysis/checks/memory/pool_checker.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/text.h"
#include "analysis/source/memory.h"
#include "analysis/source/sites.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/operations.h"

namespace cudaemu::analysis {
namespace {

using emulator::Access;

std::string describeDeclared(std::string_view noun, AddressSpan span, const Pools::History& history) {
  return history.name.empty() ? fmt::format("a {}-byte {}", span.size, noun)
                              : fmt::format("the {}-byte {} \"{}\"", span.size, noun, history.name);
}

/// Says where `subject` lies, and adds the history of what is nearest.
void explainStray(Finding& finding, std::string_view subject, const Pools::Stray& stray) {
  const Pools::Piece* piece = stray.nearest;
  const AddressSpan span = piece != nullptr ? piece->span : stray.pool->span;
  const Pools::History& history = piece != nullptr ? *piece->history : stray.pool->history;
  const std::string what = describeDeclared(piece != nullptr ? "pool piece" : "pool", span, history);
  const auto offset = static_cast<int64_t>(stray.span.begin - span.begin);
  finding.notes.push_back(fmt::format("{} {}{}.", subject, describePosition(offset, stray.span.size, span.size, what),
                                      piece != nullptr ? "" : ", which has handed out no piece"));
  finding.memory = {what, span.size};
  finding.sites[0].touched.push_back({offset, stray.span.size, finding.sites[0].thread});
  auto at = finding.sites.insert(finding.sites.begin() + 1, hostSite("allocation", "allocated", history.made));
  if (history.freed) finding.sites.insert(at + 1, hostSite("free", "freed", *history.freed));
  finding.hint = stray.isAfterFree() ? "give the piece back to its pool only after its last use is queued"
                                     : "check the index or the size against the piece's, or take a larger piece";
}

class PoolObserver : public emulator::LaunchObserver {
 public:
  PoolObserver(const emulator::Launch& launch, std::shared_ptr<const Pools> pools, Collector& collector, bool immediate)
      : launch_(launch), pools_(std::move(pools)), findings_(collector, immediate) {}

  std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<Blocks>(*this); }
  Role roleIn(emulator::Trial& /*trial*/) override { return Role::Joins; }
  void onUndo() override { findings_.clear(); }
  void onEnd() override { findings_.flush(); }

 private:
  struct Blocks : emulator::BlockObserver {
    explicit Blocks(PoolObserver& owner) : launch(owner) {}

    void onAccesses(const emulator::BlockView& block, std::span<const Access> log, bool /*closesInterval*/) override {
      for (const Access& access : log) {
        if (access.place == emulator::Place::Global) launch.check(block, access);
      }
    }

    PoolObserver& launch;
  };

  void check(const emulator::BlockView& block, const Access& access) {
    uint64_t first = UINT64_MAX;
    uint64_t last = 0;
    for (const unsigned lane : emulator::LanesOf{access.lanes}) {
      first = std::min(first, access.address(lane));
      last = std::max(last, access.address(lane));
    }
    if (access.lanes == 0 || !pools_->check({first, last - first + access.size})) return;
    for (const unsigned lane : emulator::LanesOf{access.lanes}) {
      const std::optional<Pools::Stray> stray = pools_->check({access.address(lane), access.size});
      if (!stray || (stray->isAfterFree() && isMadeLate_)) continue;
      findings_.add({access.site->id, reinterpret_cast<uint64_t>(access.path), stray->isAfterFree() ? 1U : 0U}, 1,
                    [&] { return describe(block, access, lane, *stray); });
    }
  }

  Finding describe(const emulator::BlockView& block, const Access& access, unsigned lane,
                   const Pools::Stray& stray) const {
    const bool reads = access.kind == emulator::AccessKind::Load;
    const char* noun = reads ? "read" : access.kind == emulator::AccessKind::Store ? "write" : "atomic update";
    const DevicePoint point{access.site, access.path, block.index(), access.warp * emulator::kWarpSize + lane};
    Finding finding = launchFinding(
        stray.isAfterFree() ? "use-after-free" : "out-of-bounds",
        stray.isAfterFree() ? fmt::format("{} of freed memory", noun) : fmt::format("out-of-bounds {}", noun), launch_,
        {deviceSite(reads ? "read" : "write", (reads ? "reads " : "writes ") + counted(access.size, "byte"), launch_,
                    point)});
    explainStray(finding, "The access", stray);
    return finding;
  }

  const emulator::Launch& launch_;
  std::shared_ptr<const Pools> pools_;
  /// A worker makes a child launch or a graph's branch when its time comes, and the host may have freed since.
  bool isMadeLate_ = emulator::DeviceWork::isSubmitting();
  LaunchFindings findings_;
};

std::vector<emulator::Computation::Operand> operandsOf(const emulator::Operation& operation) {
  if (const auto* computation = dynamic_cast<const emulator::Computation*>(&operation)) return computation->operands;
  if (const auto* copy = dynamic_cast<const emulator::Copy*>(&operation))
    return {{copy->to, copy->box, true}, {copy->from, copy->box, false}};
  if (const auto* fill = dynamic_cast<const emulator::Fill*>(&operation)) return {{fill->to, fill->box, true}};
  return {};
}

std::optional<Finding> checkOperand(const Pools& pools, const emulator::HostStack& caller,
                                    const emulator::Strided& side, const emulator::Box& box, bool writes) {
  if (side.allocation == nullptr || box.volume() == 0) return std::nullopt;
  const auto addressOf = [&](uint64_t row) {
    return side.allocation->base + static_cast<uint64_t>(side.row(box, row) - side.allocation->bytes);
  };
  if (!pools.check({addressOf(0), side.span(box)}, true)) return std::nullopt;
  for (uint64_t row = 0; row < box.rows(); ++row) {
    const std::optional<Pools::Stray> stray = pools.check({addressOf(row), box.width}, true);
    if (!stray) continue;
    Finding finding{
        .kind = "api-misuse",
        .message = fmt::format("{} {} {}", caller.call, writes ? "writes" : "reads",
                               stray->isAfterFree() ? "a freed piece of a pool" : "outside its piece of a pool"),
        .sites = {hostSite("call", "called", caller)}};
    explainStray(finding, fmt::format("The {}-byte range", box.width), *stray);
    return finding;
  }
  return std::nullopt;
}

}  // namespace

void PoolChecker::change(const std::function<void(Pools&)>& edit) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(isLent_, false)) pools_ = std::make_shared<Pools>(*pools_);
  edit(*pools_);
  hasSeenPools_ = true;
}

/// Null if there is no pool.
std::shared_ptr<const Pools> PoolChecker::snapshot() {
  if (!hasSeenPools_) return nullptr;
  const std::scoped_lock lock(mutex_);
  isLent_ = true;
  return pools_->isEmpty() ? nullptr : pools_;
}

std::unique_ptr<emulator::LaunchObserver> PoolChecker::observe(const emulator::Launch& launch) {
  std::shared_ptr<const Pools> pools = snapshot();
  return pools ? std::make_unique<PoolObserver>(launch, std::move(pools), collector_, immediate_) : nullptr;
}

emulator::Subscription PoolChecker::subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) {
  const std::vector<ptx::Space>& spaces = site.mnemonic().spaces;
  emulator::Subscription wanted;
  if (site.instruction->hasEffect(ptx::kReads | ptx::kWrites) &&
      (spaces.empty() || std::ranges::count(spaces, ptx::Space::Global) != 0))
    wanted[emulator::Place::Global] = emulator::Subscription::Delivery::Logged;
  return wanted;
}

void PoolChecker::onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> /*predecessors*/) {
  using Kind = emulator::Operation::Kind;
  if (operation.kind != Kind::Copy && operation.kind != Kind::Fill && operation.kind != Kind::Task) return;
  std::shared_ptr<const Pools> pools = snapshot();
  if (!pools || emulator::DeviceWork::isSubmitting()) return;
  const std::scoped_lock lock(mutex_);
  queued_[&operation] = std::move(pools);
}

void PoolChecker::onComplete(emulator::Operation& operation) {
  if (!hasSeenPools_) return;
  std::unique_lock lock(mutex_);
  const auto entry = queued_.extract(&operation);
  lock.unlock();
  if (entry.empty()) return;
  for (const emulator::Computation::Operand& operand : operandsOf(operation)) {
    if (auto finding = checkOperand(*entry.mapped(), operation.caller, operand.side, operand.box, operand.isWritten))
      return collector_.add(std::move(*finding));
  }
}

/// Mapped memory counts as a variable, and is freed and made anew whenever its mapping grows.
void PoolChecker::onFree(emulator::Allocation& allocation) {
  if (hasSeenPools_ && allocation.kind != emulator::MemoryKind::Variable)
    change([&](Pools& pools) { pools.removePoolsIn({allocation.base, allocation.size}); });
}

}  // namespace cudaemu::analysis
