// How undefined bits pass between memory and registers.

#include <algorithm>
#include <utility>

#include "emulator/execution/cluster.h"
#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/grid.h"
#include "emulator/execution/ranges.h"
#include "emulator/tool/screen.h"

namespace cudaemu::emulator {
namespace {

using ptx::Opcode;
using ptx::Operand;

WideBits bitsOfBytes(uint64_t bytes) {
  WideBits bits = 0;
  for (unsigned n = 0; bytes >> n != 0; ++n) bits |= WideBits{bytes >> n & 1} * 0xff << 8 * n;
  return bits;
}

/// A byte of which some bit is defined counts as written, so that bit fields raise no alarm. Not so with `isStrict`.
uint64_t undefinedBytesOf(WideBits bits, bool isStrict) {
  uint64_t bytes = 0;
  for (unsigned n = 0; bits != 0; bits >>= 8, ++n)
    bytes |= uint64_t{isStrict ? (bits & 0xff) != 0 : (bits & 0xff) == 0xff} << n;
  return bytes;
}

bool isCopy(const Site& site) { return ptx::factsOf(site.instruction->opcode()).family == ptx::Family::Async; }

/// Whether the instruction takes the gaps in what it reads.
bool takesGaps(const Access& access) {
  const ptx::Instruction& instruction = *access.site->instruction;
  const ptx::Family family = ptx::factsOf(instruction.opcode()).family;
  return family == ptx::Family::Matrix || (family == ptx::Family::Texture && access.kind == AccessKind::Load) ||
         instruction.opcode() == Opcode::CpAsync || instruction.hasEffect(ptx::kBulk);
}

/// Keeps the origins of a warp's local memory apart from those of shared memory.
uint64_t localKeys(const Warp& warp) { return uint64_t{warp.index + 1} << 32; }

/// Whether all 32 lanes lie `stride` apart.
bool isRegular(const Access& access, uint32_t stride) {
  uint32_t differences = 0;
  for (uint32_t lane = 0, expected = access.offsets[0]; lane < kWarpSize; ++lane, expected += stride)
    differences |= access.offsets[lane] ^ expected;
  return access.lanes == kAllLanes && differences == 0;
}

}  // namespace

/// The bits of the memory in which an access falls.
class UndefinedValues::Memory {
 public:
  Memory(UndefinedValues& values, const Access& access) : access_(access), owner_(&values.warp_.block) {
    if (access.place == Place::Global) {
      bits = access.allocation->written.get();
      start_ = access.base - access.allocation->base;
    } else if (access.place == Place::Shared) {
      const uint64_t rank = (access.base - kSharedWindow) >> kClusterRankShift;
      if (rank != 0) owner_ = &owner_->cluster.blocks()[rank - 1];
      bits = &owner_->writtenShared;
      start_ = access.base % (uint64_t{1} << kClusterRankShift);
      origins = &owner_->warps()[0].undefined->block_->origins;
    } else if (access.place == Place::Local) {
      bits = &values.local_;
      bits->grow(roundUp(values.warp_.frame().end, 4) * kWarpSize);
      start_ = untagged(access.base) - kLocalWindow;
      keys_ = localKeys(values.warp_);
      origins = &values.block_->origins;
    }
  }

  uint64_t indexOf(unsigned lane, uint32_t at = 0) const {
    const uint64_t offset = start_ + access_.offsets[lane] + at;
    return access_.place == Place::Local ? offset / 4 * kLocalWordStride + uint64_t{lane} * 4 + offset % 4 : offset;
  }
  uint64_t keyOf(unsigned lane, uint32_t at) const { return keys_ + indexOf(lane, at) / 4; }
  /// Whether the access covers one unbroken range of bits.
  bool isSolid() const {
    return access_.place == Place::Local ? access_.size >= 4 && isRegular(access_, 0)
                                         : isRegular(access_, access_.size);
  }
  /// A lane's unwritten bytes, of its first 64.
  uint64_t unwritten(unsigned lane) const {
    const uint32_t size = std::min(access_.size, 64U);
    if (access_.place != Place::Local || size <= 4) return ~bits->read(indexOf(lane), size) & lowBitsOf(size);
    uint64_t written = 0;
    for (uint32_t at = 0; at < size; at += 4) written |= bits->read(indexOf(lane, at), 4) << at;
    return ~written & lowBitsOf(size);
  }
  /// May say no wrongly.
  bool isAllWritten(bool isSolid) const {
    const uint64_t end = indexOf(0) + uint64_t{access_.size} * kWarpSize;
    if (isSolid) return bits->find(indexOf(0), end, false) == end;
    if (access_.place == Place::Local || access_.size > 16) return false;
    const uint64_t wanted = lowBitsOf(access_.size);
    uint64_t found = wanted;
    for (const unsigned lane : LanesOf{access_.lanes}) found &= bits->wordFrom(start_ + access_.offsets[lane]);
    return found == wanted;
  }
  /// Those for which an aligned element is not wholly written. Not for local memory.
  Mask lanesLacking(uint64_t at, uint64_t size) const {
    const uint64_t wanted = lowBitsOf(size);
    Mask lanes = 0;
    for (const unsigned lane : LanesOf{access_.lanes})
      lanes |= (~bits->wordFrom(start_ + access_.offsets[lane] + at) & wanted) != 0 ? laneBit(lane) : 0;
    return lanes;
  }
  void mark(unsigned lane, uint64_t unwrittenBytes) {
    if (access_.place == Place::Local) {
      for (uint32_t at = 0; at < access_.size; at += 4)
        bits->write(indexOf(lane, at), std::min(4U, access_.size), ~unwrittenBytes >> at % 64);
    } else {
      gained += access_.size > 64 ? bits->fill(indexOf(lane), access_.size, true)
                                  : bits->write(indexOf(lane), access_.size, ~unwrittenBytes);
    }
  }
  /// Marks each run of adjacent lanes at once.
  void markAll() {
    if (access_.place == Place::Local) {
      for (const unsigned lane : LanesOf{access_.lanes}) mark(lane, 0);
      return;
    }
    uint64_t begin = 0;
    uint64_t end = 0;
    for (const unsigned lane : LanesOf{access_.lanes}) {
      const uint64_t index = start_ + access_.offsets[lane];
      if (index != end) gained += bits->fill(begin, end - begin, true);
      begin = index == end ? begin : index;
      end = index + access_.size;
    }
    gained += bits->fill(begin, end - begin, true);
  }
  void settle(BlockDefinedness& block) const {
    if (access_.place == Place::Shared) owner_->unwrittenShared -= gained;
    if (access_.place == Place::Global && gained != 0) block.credit(*access_.allocation, gained);
  }

  WrittenBytes* bits = nullptr;  ///< Null where all counts as written.
  std::map<uint64_t, UndefinedOrigin>* origins = nullptr;
  int64_t gained = 0;

 private:
  const Access& access_;
  Block* owner_;
  uint64_t start_ = 0;
  uint64_t keys_ = 0;
};

void BlockDefinedness::credit(const Allocation& allocation, int64_t bytes) {
  for (auto& [owner, sum] : credits) {
    if (bytes < 0 || (owner != &allocation && owner != nullptr)) continue;
    owner = &allocation;
    sum += bytes;
    return;
  }
  allocation.unwritten -= bytes;
}

void BlockDefinedness::settle() {
  for (auto& [owner, sum] : credits) {
    if (owner != nullptr) std::exchange(owner, nullptr)->unwritten -= std::exchange(sum, 0);
  }
}

void UndefinedValues::start(Block& block) {
  const uint64_t span = block.launch.kernel().shared().dynamicBegin() + block.launch.config().dynamicSharedBytes;
  const bool isFirst = !block.warps()[0].undefined;
  if (isFirst) {
    const auto shared = std::make_shared<BlockDefinedness>();
    uint32_t counted = UINT32_MAX;
    for (const Extent extent :
         std::span(block.sharedExtents).first(roundUp(span, SharedLayout::kGranule) / SharedLayout::kGranule)) {
      if (std::exchange(counted, extent.begin) != extent.begin && extent.begin != 0) shared->sharedBytes += extent.size;
    }
    block.writtenShared.grow(span);
    for (Warp& warp : block.warps()) warp.undefined = std::make_shared<UndefinedValues>(warp, shared);
  }
  BlockDefinedness& shared = *block.warps()[0].undefined->block_;
  shared.origins.clear();
  shared.votesPassed = {};
  shared.doubts.clear();
  if (const Screen* screen = block.launch.screen(); screen != nullptr && screen->findsUnwrittenShared()) {
    // Only the stores of undefined values remain to be followed.
    if (std::exchange(block.unwrittenShared, 0) != 0 || isFirst) block.writtenShared.complete();
  } else {
    block.unwrittenShared = shared.sharedBytes;
    if (shared.sharedBytes != 0) block.writtenShared.clear();
    if (block.launch.kernel().shared().usesReserved()) block.writtenShared.fill(0, SharedLayout::kGranule, true);
  }
  const bool hasLocals = block.launch.kernel().entry().addressableBytes() != 0;
  for (Warp& warp : block.warps()) {
    if (std::exchange(warp.holdsUndefined, false)) {
      warp.undefined->values_.clear();
      warp.undefined->detours_.clear();
    }
    if (hasLocals) warp.undefined->enter(warp.stack.root(), kAllLanes);
  }
}

void UndefinedValues::end(Block& block) {
  constexpr int64_t kMostOwed = 1 << 20;
  BlockDefinedness& shared = *block.warps()[0].undefined->block_;
  // The record of a heap block may soon be another's.
  const auto isDue = [](const auto& credit) {
    return credit.first != nullptr && (credit.second > kMostOwed || credit.first->kind == MemoryKind::Heap);
  };
  if (shared.credits.back().first != nullptr || std::ranges::any_of(shared.credits, isDue)) shared.settle();
}

void UndefinedValues::enter(const Frame& frame, Mask lanes) {
  const Routine& routine = *frame.routine->routine;
  if (routine.addressableBytes() == 0 || frame.end > 2 * Kernel::kMaxFrameBytes) return;
  local_.grow(roundUp(frame.end, 4) * kWarpSize);
  const auto fill = [&](uint64_t begin, uint64_t end, bool isWritten) {
    if (lanes == kAllLanes) local_.fill(begin * kWarpSize, (roundUp(end, 4) - begin) * kWarpSize, isWritten);
    for (uint64_t word = begin; lanes != kAllLanes && word < end; word += 4) {
      for (const unsigned lane : LanesOf{lanes})
        local_.write(word * kWarpSize + uint64_t{lane} * 4, 4, isWritten ? 15 : 0);
    }
  };
  fill(frame.addressableBegin(), frame.end, false);
  for (uint32_t index = 0; index < routine.code.variables.size(); ++index) {
    const ptx::Variable& variable = routine.code.variables[index];
    const uint64_t begin = frame.base + routine.addresses[index];
    if (variable.space == ptx::Space::Param && routine.livesInFrame(index) && begin >= frame.addressableBegin())
      fill(begin, std::min<uint64_t>(begin + variable.size(), frame.end), true);
  }
  auto& origins = block_->origins;
  for (auto origin = origins.lower_bound(localKeys(warp_) + uint64_t{frame.base} / 4 * kWarpSize);
       origin != origins.end() && origin->first >> 32 == localKeys(warp_) >> 32;)
    origin = hasLane(lanes, origin->first % kWarpSize) ? origins.erase(origin) : std::next(origin);
}

UndefinedOrigin UndefinedValues::originOf(const Access& access, const Memory& memory, unsigned lane,
                                          uint32_t at) const {
  UndefinedOrigin here = originHere(*access.site, lane);
  if (memory.origins != nullptr) {
    if (const auto stored = memory.origins->find(memory.keyOf(lane, at)); stored != memory.origins->end()) {
      UndefinedOrigin origin = stored->second;
      if (origin.load != nullptr || !isCopy(*origin.site) || isCopy(*here.site)) return origin;
      origin.load = here.site;
      origin.loadPath = here.path;
      origin.loadThread = here.thread;
      return origin;
    }
  }
  here.allocation = access.allocation;
  here.address = access.address(lane);
  here.size = static_cast<uint16_t>(access.size);
  here.place = access.place;
  if (isCopy(*here.site) || ptx::factsOf(here.site->instruction->opcode()).family == ptx::Family::Matrix) {
    here.address += at;
    const std::vector<ptx::Type>& types = here.site->mnemonic().types;
    here.size = isCopy(*here.site) || types.empty() ? 1 : static_cast<uint16_t>(ptx::bytesOf(types.back()));
  }
  return here;
}

void UndefinedValues::findGaps(const Access& access, const Memory& memory, unsigned lane) {
  const uint64_t begin = memory.indexOf(lane);
  const uint64_t end = begin + access.size;
  for (uint64_t index = memory.bits->find(begin, end, false); index != end;) {
    const auto first = static_cast<uint32_t>(index - begin);
    const uint32_t at = first / 4 * 4;
    const unsigned count = std::min(4U, access.size - at);
    const uint64_t unwritten = ~memory.bits->read(begin + at, count) & lowBitsOf(count);
    gaps_.push_back({lane, at, {bitsOfBytes(unwritten), originOf(access, memory, lane, first)}});
    index = memory.bits->find(begin + at + count, end, false);
  }
}

void UndefinedValues::load(const Access& access, const Memory& memory, unsigned lane) {
  const uint64_t unwritten = memory.unwritten(lane);
  if (unwritten == 0) return;
  const Site& site = *access.site;
  const auto originAt = [&](uint32_t at) { return originOf(access, memory, lane, at); };
  const Opcode opcode = site.instruction->opcode();
  if (opcode == Opcode::Call || (access.kind != AccessKind::Load && !site.mnemonic().has("exch"))) {
    return report({opcode == Opcode::Call ? UndefinedUse::Kind::Call : UndefinedUse::Kind::Atomic, &site, lane,
                   originAt(static_cast<uint32_t>(std::countr_zero(unwritten)))});
  }
  const ptx::Type type = site.mnemonic().types[0];
  const uint64_t within = access.address(lane) % ptx::bytesOf(type);  // Only a narrow atomic lies inside its word.
  uint32_t at = 0;
  for (const Operand& element : site.instruction->operands[0].members()) {
    if (const uint64_t own = unwritten >> at & lowBitsOf(ptx::bytesOf(type)); own != 0) {
      set(element, lane,
          {extendUndefined(bitsOfBytes(own << within), type),
           originAt(at + static_cast<uint32_t>(std::countr_zero(own)))});
    }
    at += ptx::bytesOf(type);
  }
}

/// Returns the bytes of `value` that stay unwritten.
uint64_t UndefinedValues::storePart(const Access& access, Memory& memory, unsigned lane, uint32_t at,
                                    const Undefined& value) {
  const uint64_t unwritten = undefinedBytesOf(value.bits, value.origin.isBallot && access.place == Place::Global);
  if (unwritten != 0 && value.origin.isComputed && access.place == Place::Global) {
    report({UndefinedUse::Kind::Store, access.site, lane, value.origin});
    return 0;
  }
  for (uint32_t word = 0; memory.origins != nullptr && unwritten >> word != 0; word += 4)
    (*memory.origins)[memory.keyOf(lane, at + word)] = value.origin;
  return unwritten;
}

void UndefinedValues::store(const Access& access, Memory& memory, unsigned lane) {
  const uint32_t size = ptx::bytesOf(access.site->mnemonic().types[0]);
  uint64_t unwritten = 0;
  uint32_t at = 0;
  for (const Operand& element : access.site->instruction->operands[1].members()) {
    const Undefined value = get(element, lane);
    unwritten |= storePart(access, memory, lane, at, size < 16 ? value.field(0, 8 * size) : value) << at;
    at += size;
  }
  if (memory.bits != nullptr) memory.mark(lane, unwritten);
}

void UndefinedValues::deposit(const Site& site, unsigned lane, uint64_t address, const Undefined& value) {
  static constexpr PerLane<uint32_t> kNoOffsets{};
  const auto size = static_cast<uint32_t>(std::bit_width(undefinedBytesOf(value.bits, true)));
  if (size == 0) return;
  const ValidRange range = findRange(warp_, address);
  if (!range.contains(address, size) || range.place == Place::Local) return;  // The store was refused.
  const Access access{&site,
                      nullptr,
                      range.allocation,
                      address,
                      kNoOffsets.data(),
                      nullptr,
                      laneBit(lane),
                      size,
                      static_cast<uint16_t>(warp_.index),
                      range.place,
                      AccessKind::Store};
  Memory memory(*this, access);
  const uint64_t unwritten = storePart(access, memory, lane, 0, value);
  if (memory.bits != nullptr) memory.mark(lane, unwritten);
  memory.settle(*block_);
}

void UndefinedValues::access(const Access& access) {
  const Opcode opcode = access.site->instruction->opcode();
  Memory memory(*this, access);
  if (opcode == Opcode::St && warp_.holdsUndefined) {
    for (const unsigned lane : LanesOf{access.lanes}) store(access, memory, lane);
    return memory.settle(*block_);
  }
  if (memory.bits == nullptr) return;
  const bool isSolid = memory.isSolid();
  const uint64_t begin = isSolid ? memory.indexOf(0) : 0;
  const uint64_t end = begin + uint64_t{access.size} * kWarpSize;
  const bool isFollowed = warp_.launch().program().followsLoads && opcode != Opcode::TensormapCpFenceproxy;
  if (access.kind != AccessKind::Store && isFollowed) {
    if (memory.isAllWritten(isSolid)) return;
    const bool leavesGaps = takesGaps(access);
    for (const unsigned lane : LanesOf{access.lanes})
      leavesGaps ? findGaps(access, memory, lane) : load(access, memory, lane);
  }
  if (access.kind == AccessKind::Load) return;
  if (isSolid) {
    memory.gained = memory.bits->fill(begin, end - begin, true);
  } else {
    memory.markAll();
  }
  memory.settle(*block_);
}

bool UndefinedValues::isWritten(const Access& access) {
  const Memory memory(*this, access);
  return memory.bits == nullptr || memory.isAllWritten(memory.isSolid());
}

void UndefinedValues::findUnwritten(const Access& load, std::span<Mask> byElement) {
  const Memory memory(*this, load);
  std::ranges::fill(byElement, 0);
  if (memory.bits == nullptr) return;
  const uint64_t size = load.size / byElement.size();
  for (size_t n = 0; n < byElement.size(); ++n) byElement[n] = memory.lanesLacking(n * size, size);
}

void trackDefinedness(Warp& warp, const Access& access) { warp.undefined->access(access); }

}  // namespace cudaemu::emulator
