#include "emulator/execution/scheduling_policy.h"

#include <bit>

#include "emulator/execution/hostile_order.h"
#include "emulator/execution/pacer.h"
#include "emulator/scheduling/scheduler.h"

namespace cudaemu::emulator {
namespace {

/// Where threads do not synchronise, a seed shuffles clusters within groups of this many.
constexpr uint64_t kShuffleGroup = 8;
/// More waiting clusters than this stand in a line, as in a scan, which only ascending order gets through quickly.
constexpr size_t kMostWaiting = 16;
/// For all of a kernel's launches together.
constexpr int64_t kSerialNanoseconds = 50'000'000;
constexpr uint64_t kMostScouts = 16;
// The warp instructions that the pacers of a launch see in all.
constexpr uint64_t kScoutedSteps = 1 << 16;
constexpr uint64_t kExploredSteps = 1 << 22;
constexpr uint64_t kMostExplored = 256;

/// Who can learn from a read how far others have come.
enum class Reach : uint8_t { Nobody, Warps, Blocks };

Reach reachOf(const Program& program) {
  const bool hasFence = std::ranges::any_of(program.sites, [](const Site& site) {
    return site.instruction->opcode() == ptx::Opcode::Fence || site.instruction->opcode() == ptx::Opcode::Membar;
  });
  Reach reach = Reach::Nobody;
  for (const Site& site : program.sites) {
    const bool mayAcquire =
        site.instruction->opcode() == ptx::Opcode::Atom && (hasFence || site.ordering() != ptx::Ordering::Relaxed);
    if (!mayAcquire && !(site.polls && site.instruction->hasEffect(ptx::kReads))) continue;
    const bool isShared = site.semantics().isMbarrier || windowOf(site.mnemonic().space()) == kSharedWindow;
    reach = std::max(reach, isShared ? Reach::Warps : Reach::Blocks);
  }
  return reach;
}

bool isWantedInOrder(const Launch& launch) {
  return std::ranges::any_of(launch.observers(), [](const auto& observer) {
    return observer->interest() == LaunchObserver::Interest::FirstBlocks;
  });
}

}  // namespace

SchedulingPolicy::SchedulingPolicy(const Launch& launch, uint64_t capacity, std::optional<uint64_t>& ordinal)
    : launch_(launch),
      history_(launch.kernel().history),
      capacity_(capacity),
      seed_(launch.device().machine.seed),
      dice_(seed_, 0) {
  if (!launch.device().machine.isHostile || history_.neverSynchronises) return;
  const Reach reach = reachOf(launch.program());
  history_.neverSynchronises = reach == Reach::Nobody;
  if (reach == Reach::Nobody) return;
  if (!ordinal) ordinal = history_.launches++;
  ordinal_ = *ordinal;
  if (seed_ == 0 && isWantedInOrder(launch)) return;
  isThorough_ = ordinal_ < 4 || std::has_single_bit(ordinal_);
  movesClusters_ = reach == Reach::Blocks && (isThorough_ || !history_.waitsInLine);
  if (seed_ != 0) {
    style_ = Style::Random;
    dice_ = dice_.with(ordinal_);
    rarity_ = 2 << dice_.below(3);
    isSerial_ = true;
    return;
  }
  style_ = Style::Hostile;
  isSerial_ = movesClusters_ && history_.serialNanoseconds < kSerialNanoseconds;
  if (!isThorough_ || (!movesClusters_ && launch.warpsPerBlock() == 1)) return;
  planWave();
  // In a wide wave, the scouts are those that code most often singles out.
  const uint64_t ends = movesClusters_ ? kMostScouts / 4 : 1;
  for (uint64_t n = 0; n < waveSize_; ++n) {
    if (n < ends || n + ends >= waveSize_ || (movesClusters_ && (waveSize_ <= kMostScouts || n == waveSize_ / 2)))
      scouts_.push_back(n);
  }
  isScouting_ = true;
}

void SchedulingPolicy::charge(int64_t nanoseconds) {
  if (style_ == Style::Hostile && (history_.serialNanoseconds += nanoseconds) >= kSerialNanoseconds) isSerial_ = false;
}

std::unique_ptr<Gate> SchedulingPolicy::makeGate() const {
  return std::make_unique<Gate>(kScoutedSteps * (ordinal_ == 0 ? 4 : 1) / scouts_.size(), ordinal_);
}

void SchedulingPolicy::endScouting(const std::map<uint64_t, uint64_t>& work) {
  isScouting_ = false;
  if (!movesClusters_) return;
  std::ranges::reverse(upcoming_);
  delayBusiest<uint64_t>(upcoming_, work);
  std::ranges::reverse(upcoming_);
}

void SchedulingPolicy::planWave() {
  waveSize_ = std::min(capacity_, launch_.clusterGrid().volume() - planned_);
  upcoming_.resize(waveSize_);
  std::iota(upcoming_.begin(), upcoming_.end(), planned_);
  if (movesClusters_ && explores()) dice_.shuffle<uint64_t>(upcoming_);
  if (movesClusters_ && !explores()) arrangeHostile<uint64_t>(upcoming_, planned_, ordinal_);
  std::ranges::reverse(upcoming_);
  planned_ += waveSize_;
}

uint64_t SchedulingPolicy::takeNext() {
  if (upcoming_.empty()) planWave();
  const uint64_t next = upcoming_.back();
  upcoming_.pop_back();
  highest_ = std::max(highest_, next);
  return next;
}

uint64_t SchedulingPolicy::clusterAt(uint64_t position) const {
  if (seed_ == 0 || goesOneByOne()) return position;
  const uint64_t first = position / kShuffleGroup * kShuffleGroup;
  const uint64_t size = std::min(kShuffleGroup, launch_.clusterGrid().volume() - first);
  return first + (Dice(seed_, first).below(size) + size - (position - first)) % size;
}

/// That costs the time of one cluster, which in a narrow grid is too much.
bool SchedulingPolicy::holdsLastBack() const {
  return movesClusters_ && isThorough_ && planned_ > 4 * uint64_t{launch_.device().machine.scheduler.workerCount()};
}

std::unique_ptr<Pacer> SchedulingPolicy::pacerFor(uint64_t cluster) {
  if (!explores() || paced_++ >= kMostExplored) return nullptr;
  const uint64_t steps = kExploredSteps / std::clamp<uint64_t>(launch_.clusterGrid().volume(), 4, kMostExplored);
  return std::make_unique<Explorer>(steps, dice_.with(cluster), rarity_);
}

unsigned SchedulingPolicy::firstWarpOf(Dim3 block) const {
  if (seed_ == 0) return 0;
  return static_cast<unsigned>(Dice(seed_, ~launch_.config().grid.linear(block)).below(launch_.warpsPerBlock()));
}

void SchedulingPolicy::noteWaiting(size_t count) {
  if (!movesClusters_) return;
  if (count > 2 && !explores()) history_.waitsInLine = true;
  if (count <= kMostWaiting) return;
  movesClusters_ = false;
  std::ranges::sort(upcoming_, std::greater());
}

size_t SchedulingPolicy::chooseWaiting(size_t count) {
  return explores() && count <= kMostWaiting ? dice_.below(count) : 0;
}

}  // namespace cudaemu::emulator
