#include "analysis/checks/streams/uses.h"

#include <algorithm>
#include <tuple>

namespace cudaemu::analysis {
namespace {

constexpr uint32_t kFewWords = 8;

/// Uses with the same origin are ordered, and a race with any of them makes the same finding.
auto originOf(const Use& use) {
  const OrderedOperation& step = *use.step;
  return std::tie(step.link.chain, step.kernel, use.allocation, use.heapBlock, use.device, step.caller.returnAddresses);
}

/// Whether its crumbs would take little room.
bool isThin(const Patch& patch) {
  const uint32_t width = patch.end - patch.begin;
  if (width <= kFewWords) return true;
  return !patch.bits.empty() && std::ranges::count(patch.bits, 0) >= width - width / 4;
}

/// The order in which findings come should not depend on which of two streams ended first.
auto rankOf(const Use& use) {
  return std::tuple(use.patch.end - use.patch.begin > kFewWords, use.patch.begin, use.step->link.chain);
}

void removeRepeatedBytes(std::vector<Use>& uses) {
  std::vector<Use*> sorted;
  for (Use& use : uses) sorted.push_back(&use);
  std::ranges::sort(sorted, [](const Use* a, const Use* b) {
    return originOf(*a) != originOf(*b) ? originOf(*a) < originOf(*b) : a->step->link.index > b->step->link.index;
  });
  for (auto latest = sorted.begin(), use = latest; latest != sorted.end(); latest = use) {
    std::optional<Patch> later;
    for (++use; use != sorted.end() && originOf(**use) == originOf(**latest); ++use) {
      if (!later) later = (*latest)->patch;
      (*use)->isPart |= (*use)->patch.meets(*later);
      (*use)->patch.remove(*later);
      later->addEarlier((*use)->patch);
    }
  }
}

}  // namespace

void Uses::add(Use use) {
  ++arrivals_;
  Shelf& shelf = shelvesOf(use.patch.touch)[use.patch.page];
  if (shelf.crumbs && isThin(use.patch)) return crumble(shelf, use);
  const bool isCrowded = shelf.sweepAt != kCrowd;
  const auto place = isCrowded ? shelf.uses.end() : std::ranges::upper_bound(shelf.uses, rankOf(use), {}, rankOf);
  shelf.uses.insert(place, std::move(use));
  if (shelf.uses.size() >= shelf.sweepAt) sweep(shelf);
}

void Uses::sweep(Shelf& shelf) {
  removeRepeatedBytes(shelf.uses);
  std::erase_if(shelf.uses, [&](const Use& use) { return isThin(use.patch) && (crumble(shelf, use), true); });
  shelf.sweepAt = 2 * shelf.uses.size() + kCrowd + 1;
}

void Uses::crumble(Shelf& shelf, const Use& use) {
  for (uint32_t word = use.patch.begin; word < use.patch.end; ++word) {
    const uint64_t bits = use.patch.bitsAt(word);
    if (bits == 0) continue;
    if (!shelf.crumbs) shelf.crumbs = std::make_unique<decltype(shelf.crumbs)::element_type>();
    std::vector<Crumb>& crumbs = (*shelf.crumbs)[word];
    eraseRecentIf(crumbs, [&](const Crumb& earlier) {
      return (earlier.bits & ~bits) == 0 && originOf(*earlier.source) == originOf(use) &&
             earlier.source->step->link.index <= use.step->link.index;
    });
    crumbs.push_back({bits, sourceOf(use, use.patch.siteAt(word))});
  }
}

const boost::intrusive_ptr<Uses::Source>& Uses::sourceOf(const Use& use, uint32_t site) {
  constexpr size_t kMostSources = 8;
  const bool isPart = use.isPart || use.patch.end - use.patch.begin > 1;
  const auto known = std::find_if(sources_.rbegin(), sources_.rend(), [&](const auto& source) {
    return source->step == use.step && source->patch.touch == use.patch.touch && source->patch.sites[0] == site &&
           source->allocation == use.allocation && source->heapBlock == use.heapBlock && source->isPart == isPart;
  });
  if (known != sources_.rend()) return *known;
  if (sources_.size() == kMostSources) sources_.erase(sources_.begin());
  const Patch word{.touch = use.patch.touch, .bits = {0}, .sites = {site}};
  return sources_.emplace_back(
      new Source({use.step, use.allocation, word, use.heapBlock, use.device, use.journal, isPart}));
}

void Uses::thinOut(const Clock& clock) {
  if (arrivals_ < survivors_) return;
  arrivals_ = survivors_ = 0;
  sources_.clear();
  for (Shelves& shelves : shelves_) {
    for (auto at = shelves.begin(); at != shelves.end();) {
      Shelf& shelf = at->second;
      std::erase_if(shelf.uses, [&](const Use& use) { return use.step->isIn(clock); });
      size_t crumbs = 0;
      for (uint32_t word = 0; shelf.crumbs && word < Patch::kWords; ++word) {
        std::erase_if((*shelf.crumbs)[word], [&](const Crumb& crumb) { return crumb.source->step->isIn(clock); });
        crumbs += (*shelf.crumbs)[word].size();
      }
      if (crumbs == 0) shelf.crumbs.reset();
      survivors_ += shelf.uses.size() + crumbs;
      at = shelf.uses.size() + crumbs == 0 ? shelves.erase(at) : std::next(at);
    }
  }
}

}  // namespace cudaemu::analysis
