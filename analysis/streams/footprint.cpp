#include "analysis/streams/footprint.h"

#include <algorithm>

#include "emulator/memory/allocation.h"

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
      base_(memory.base / kLineBytes * kLineBytes),
      end_(emulator::roundUp(memory.base + memory.size, kLineBytes)),
      patches_((end_ / Patch::kBytes - base_ / Patch::kBytes + 1) * kTouches) {}

Footprint::~Footprint() { takePatches(); }

Patch* Footprint::addPatch(uint64_t slot) {
  auto patch =
      std::make_unique<Patch>(Patch{base_ / Patch::kBytes + slot / kTouches, static_cast<Touch>(slot % kTouches)});
  const uint64_t start = patch->page * Patch::kBytes;
  patch->begin = static_cast<uint32_t>((std::max(base_, start) - start) / 64);
  patch->end = static_cast<uint32_t>(std::min(end_ - start, Patch::kBytes) / 64);
  patch->bits.resize(patch->end - patch->begin);
  patch->sites.resize(patch->bits.size());
  Patch* other = nullptr;
  return patches_[slot].compare_exchange_strong(other, patch.get()) ? patch.release() : other;
}

bool Footprint::hasWritten(uint64_t address, unsigned size) const {
  return std::ranges::any_of(std::array{Touch::Write, Touch::StrongWrite}, [&](Touch touch) {
    const Patch* patch = patches_[slotOf(address / Patch::kBytes, touch)].load();
    return patch != nullptr && patch->touches(address, size);
  });
}

void Footprint::markRange(Touch touch, uint64_t address, uint64_t size) {
  for (const uint64_t end = address + size; address < end;) {
    const uint64_t page = address / Patch::kBytes;
    std::atomic<Patch*>& patch = patches_[slotOf(page, touch)];
    uint64_t piece = std::min(end - address, kLineBytes - address % kLineBytes);
    if (address % Patch::kBytes == 0 && end - address >= Patch::kBytes && patch == nullptr) {
      patch = new Patch{page, touch};
      piece = Patch::kBytes;
    } else if (patch == nullptr || !patch.load()->bits.empty()) {
      mark(touch, address / kLineBytes, byteRange(address % kLineBytes, static_cast<unsigned>(piece)), 0);
    }
    address += piece;
  }
}

std::vector<Patch> Footprint::takePatches() {
  std::vector<Patch> patches;
  for (std::atomic<Patch*>& slot : patches_) {
    if (const std::unique_ptr<Patch> patch{slot.load()}) patches.emplace_back(std::move(*patch)).trim();
  }
  patches_.clear();
  return patches;
}

}  // namespace cudaemu::analysis
