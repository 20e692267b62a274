#include "analysis/checks/streams/footprint.h"

#include <algorithm>

#include "emulator/tool/memory.h"

namespace cudaemu::analysis {

bool Patch::touches(uint64_t address, unsigned size) const {
  const auto word = static_cast<uint32_t>(address / 64 % kWords);
  if (word < begin || word >= end) return false;
  return bits.empty() || (__atomic_load_n(&bits[word - begin], __ATOMIC_RELAXED) >> address % 64 << (64 - size)) != 0;
}

void Patch::trim() {
  if (bits.empty()) return;
  const uint32_t first = begin;
  while (begin < end && bits[begin - first] == 0) ++begin;
  while (begin < end && bits[end - 1 - first] == 0) --end;
  if (end - begin == bits.size()) return;
  bits = std::vector(bits.begin() + (begin - first), bits.begin() + (end - first));
  sites = std::vector(sites.begin() + (begin - first), sites.begin() + (end - first));
}

Footprint::Footprint(const emulator::Allocation& memory)
    : allocation(&memory),
      serial_(memory.serial),
      base_(memory.base / kLineBytes * kLineBytes),
      end_(emulator::roundUp(memory.base + memory.size, kLineBytes)),
      patches_(slotOf(end_ / Patch::kBytes + 1, Touch::Read)) {}

Footprint::Footprint(Footprint&& other) noexcept
    : allocation(other.allocation),
      serial_(other.serial()),
      base_(other.base_),
      end_(other.end_),
      patches_(std::move(other.patches_)),
      newest_(other.newest_.exchange(nullptr)) {}

Footprint::~Footprint() { takePatches(); }

Patch& Footprint::addBlank(uint64_t page, Touch touch) {
  const uint64_t start = page * Patch::kBytes;
  Patch patch{page, touch, static_cast<uint32_t>((std::max(base_, start) - start) / 64),
              static_cast<uint32_t>(std::min(end_ - start, Patch::kBytes) / 64)};
  patch.bits.resize(patch.end - patch.begin);
  patch.sites.resize(patch.bits.size());
  return add(std::move(patch));
}

Patch& Footprint::add(Patch patch) {
  const auto slot = patches_[slotOf(patch.page, patch.touch)];
  auto entry = std::make_unique<Entry>(Entry{std::move(patch)});
  if (Patch* other = nullptr; !slot.compare_exchange_strong(other, &entry->patch)) return *other;
  entry->older = newest_.exchange(entry.get());
  return entry.release()->patch;
}

emulator::Site siteAt(const emulator::Kernel& kernel, size_t position) {
  const emulator::Routine* routine = &kernel.routines().front();
  for (const emulator::Routine& next : kernel.routines()) {
    routine = &next;
    if (position < next.code.instructions.size()) break;
    position -= next.code.instructions.size();
  }
  return {routine, &routine->code.instructions[position]};
}

bool Footprint::hasWritten(uint64_t address, unsigned size) const {
  return std::ranges::any_of(kWritingTouches, [&](Touch touch) {
    const Patch* patch = patches_[slotOf(address / Patch::kBytes, touch)].load();
    return patch != nullptr && patch->touches(address, size);
  });
}

void Footprint::markRange(Touch touch, uint64_t address, uint64_t size) {
  for (const uint64_t end = address + size; address < end;) {
    const uint64_t page = address / Patch::kBytes;
    const Patch* patch = patches_[slotOf(page, touch)];
    uint64_t piece = std::min(end - address, kLineBytes - address % kLineBytes);
    if (address % Patch::kBytes == 0 && end - address >= Patch::kBytes && patch == nullptr) {
      add({page, touch});
      piece = Patch::kBytes;
    } else if (patch == nullptr || !patch->bits.empty()) {
      mark(touch, address / kLineBytes, byteRange(address % kLineBytes, static_cast<unsigned>(piece)), 0);
    }
    address += piece;
  }
}

void Footprint::renew() {
  for (Entry* entry = newest_; entry != nullptr; entry = entry->older) {
    for (uint64_t& word : entry->patch.bits) std::atomic_ref(word).store(0, std::memory_order_relaxed);
  }
  serial_ = allocation->serial;
}

std::vector<Patch> Footprint::takePatches() {
  std::vector<Patch> patches;
  for (std::unique_ptr<Entry> entry(newest_.exchange(nullptr)); entry; entry.reset(entry->older))
    patches.emplace_back(std::move(entry->patch)).trim();
  std::erase_if(patches, [](const Patch& patch) { return patch.begin == patch.end; });
  std::ranges::sort(patches, {}, [&](const Patch& patch) { return slotOf(patch.page, patch.touch); });
  return patches;
}

}  // namespace cudaemu::analysis
