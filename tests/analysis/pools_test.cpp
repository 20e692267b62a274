// The tree of a pool's pieces, against a plain list.

#include <algorithm>
#include <random>

#include "analysis/checks/memory/pieces.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

TEST_CASE("Each copy of a pool's pieces stays as it was") {
  using analysis::PoolPiece;
  constexpr uint64_t kBytes = 400;
  std::mt19937 random(1);
  std::vector<std::pair<analysis::Pieces, std::vector<PoolPiece>>> versions(1);
  for (int change = 0; change < 300; ++change) {
    auto [tree, list] = versions.back();
    const PoolPiece piece{{random() % kBytes, 1 + random() % 20}, std::make_shared<analysis::PoolHistory>()};
    std::erase_if(list, [&](const PoolPiece& other) { return other.span.meets(piece.span); });
    list.push_back(piece);
    tree.place(piece);
    if (random() % 30 == 0) {
      for (PoolPiece& each : list) each = each.freedAt({});
      tree.freeAll({});
    }
    versions.emplace_back(tree, list);
  }
  const auto facts = [](const PoolPiece* piece) {
    return piece == nullptr ? std::array<uint64_t, 3>{}
                            : std::array<uint64_t, 3>{piece->span.begin, piece->span.size, piece->isFreed()};
  };
  for (auto& [tree, list] : versions) {
    const auto begin = [](const PoolPiece& piece) { return piece.span.begin; };
    std::ranges::sort(list, {}, begin);
    for (uint64_t address = 0; address < kBytes; address += 3) {
      const auto after = std::ranges::upper_bound(list, address, {}, begin);
      REQUIRE(facts(tree.around(address).first) == facts(after == list.begin() ? nullptr : &after[-1]));
      REQUIRE(facts(tree.around(address).second) == facts(after == list.end() ? nullptr : &*after));
    }
  }
}

}  // namespace
}  // namespace cudaemu::tests
