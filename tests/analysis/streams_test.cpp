// The order and the index that the search for races between streams rests on, against plain twins.

#include <bitset>
#include <random>
#include <set>

#include "analysis/checks/streams/uses.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

using namespace analysis;

TEST_CASE("A search of uses finds what a pass over all of them does") {
  std::mt19937 random(1);
  const auto below = [&](uint32_t bound) { return static_cast<uint32_t>(random() % bound); };
  const auto anyPatch = [&] {
    const uint32_t begin = below(Patch::kWords);
    const uint32_t width = 1 + below(below(4) == 0 ? Patch::kWords : 12);
    return Patch{below(3), kTouches[below(kTouches.size())], begin, std::min(begin + width, Patch::kWords)};
  };
  Uses uses;
  std::map<uint64_t, Patch> plain;
  for (uint64_t serial = 0; serial < 2000; ++serial) {
    const auto step = std::make_shared<OrderedOperation>();
    step->serial = serial;
    step->link.chain = below(5);
    uses.add({step, nullptr, plain[serial] = anyPatch()});

    const Patch wanted = anyPatch();
    std::set<uint64_t> expected;
    for (const auto& [other, patch] : plain) {
      if (patch.touch == wanted.touch && patch.page == wanted.page && patch.begin < wanted.end &&
          wanted.begin < patch.end)
        expected.insert(other);
    }
    std::set<uint64_t> found;
    uses.search(wanted.touch, wanted.beginWord(), wanted.endWord(), [&](const Use& use) {
      found.insert(use.step->serial);
      return below(20) == 0 && plain.erase(use.step->serial) != 0;
    });
    REQUIRE(found == expected);
  }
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
