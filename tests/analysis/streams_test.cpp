// The order and the index that the search for races between streams rests on, against plain twins.

#include <bitset>
#include <random>

#include "analysis/checks/streams/uses.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

using namespace analysis;

using PageBytes = std::bitset<Patch::kBytes>;

PageBytes bytesOf(const Patch& patch) {
  PageBytes bytes;
  for (uint32_t word = patch.begin; word < patch.end; ++word) {
    for (uint64_t bits = patch.bitsAt(word); bits != 0; bits &= bits - 1) bytes.set(64 * word + std::countr_zero(bits));
  }
  return bytes;
}

OrderedOperationPtr stepAt(uint32_t chain, Time index) {
  const auto step = std::make_shared<OrderedOperation>();
  step->link = {chain, index};
  return step;
}

TEST_CASE("A search finds the last use of each byte in each chain, and no byte that was not used") {
  constexpr uint32_t kChains = 3;
  std::mt19937 random(1);
  const auto below = [&](uint32_t bound) { return static_cast<uint32_t>(random() % bound); };
  const auto anyPatch = [&] {
    Patch patch{.begin = below(100)};
    patch.end = patch.begin + 1 + below(below(3) == 0 ? 100 : 12);
    const uint32_t rarity = below(3) * 4;
    for (uint32_t word = patch.begin; rarity != 0 && word < patch.end; ++word) {
      const bool isEdge = word == patch.begin || word + 1 == patch.end;
      patch.bits.push_back(isEdge || below(rarity) == 0 ? uint64_t{0xff} << below(57) : 0);
      patch.sites.push_back(0);
    }
    return patch;
  };
  Uses uses;
  std::vector<std::pair<uint32_t, PageBytes>> plain;
  for (Time index = 0; index < 400; ++index) {
    const Patch patch = anyPatch();
    uses.add({stepAt(plain.emplace_back(below(kChains), bytesOf(patch)).first, index), nullptr, patch});

    const Patch wanted = anyPatch();
    std::vector<PageBytes> found(plain.size());
    const auto note = [&](const Use& use) { return found[use.step->link.index] |= bytesOf(use.patch), false; };
    index % 2 == 0 ? uses.searchMeeting(Touch::Read, wanted, note)
                   : uses.search(Touch::Read, wanted.beginWord(), wanted.endWord(), note);
    std::vector<PageBytes> sought(kChains, bytesOf(wanted));
    for (size_t n = plain.size(); n-- > 0;) {
      const auto& [chain, bytes] = plain[n];
      REQUIRE(((found[n] & ~bytes) | (bytes & sought[chain] & ~found[n])).none());
      sought[chain] &= ~bytes;
    }
  }
}

TEST_CASE("A search for one column of a matrix meets few others, however often they were used") {
  constexpr uint32_t kWordsInRow = 64;
  const auto column = [](uint32_t n) {
    Patch patch{.bits = Patch::ByWord<uint64_t>(Patch::kWords), .sites = Patch::ByWord<uint32_t>(Patch::kWords)};
    for (uint32_t row = 0; row < Patch::kWords; row += kWordsInRow)
      patch.bits[row + n / 16] = uint64_t{15} << n % 16 * 4;
    patch.trim();
    return patch;
  };
  Uses uses;
  for (Time index = 0; index < 5000; ++index) uses.add({stepAt(0, index), nullptr, column(index % 1000)});
  size_t met = 0;
  uses.search(Touch::Read, 0, Patch::kWords, [&](const Use& /*use*/) { return ++met, false; });
  CHECK(met == 1000 * Patch::kWords / kWordsInRow);
  met = 0;
  uses.searchMeeting(Touch::Read, column(7),
                     [&](const Use& use) { return met += use.step->link.index == 4007, false; });
  CHECK(met == Patch::kWords / kWordsInRow);
}

TEST_CASE("An operation's clock holds exactly those that lead to it") {
  constexpr size_t kCount = 300;
  std::mt19937 random(1);
  Chains chains;
  std::vector<OrderedOperation> steps(kCount);
  std::vector<std::bitset<kCount>> ancestors(kCount);
  for (size_t n = 0; n < kCount; ++n) {
    OrderedOperation& step = steps[n];
    for (size_t edges = n == 0 ? 0 : random() % 3; edges != 0; --edges) {
      const size_t before = random() % n;
      step.clock.join(steps[before].clock);
      step.link = steps[before].link;
      ancestors[n] |= ancestors[before];
    }
    ancestors[n].set(n);
    chains.add(step);
  }
  for (size_t n = 0; n < kCount; ++n) {
    std::bitset<kCount> held;
    for (size_t other = 0; other < kCount; ++other) held[other] = steps[other].isIn(steps[n].clock);
    REQUIRE(held == ancestors[n]);
  }
}

}  // namespace
}  // namespace cudaemu::tests
