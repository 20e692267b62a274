// Lanes that drop what they load are left out of the race checks, and no others are.

#include "analysis/checks/races/used_loads.h"

#include <random>

#include "ptx/parser/parser.h"
#include "tests/analysis/checked.h"
#include "tests/analysis/reference_model.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

constexpr unsigned kTileThreads = 64;

std::string tileKernel(std::string_view body) {
  std::string text = ".version 9.0\n.target sm_90\n.address_size 64\n" + kernelWith(body);
  return text.insert(text.find('{'), fmt::format(".reqntid {}\n", kTileThreads));
}

/// The findings, which the reference model must share, and whether the screen passed the launch.
std::pair<std::string, bool> verdictOn(std::string_view body, unsigned blocks = 1) {
  const std::string text = tileKernel(fmt::format(
      "setp.eq.u32 %p0, %r0, 0; setp.lt.u32 %p1, %r0, 16; and.b32 %r9, %r0, 15; mad.wide.u32 %rd3, %r9, 4, %rd1; {}",
      body));
  const auto run = [&](emulator::Tool& tool) {
    TestDevice device{{.tools = {&tool}}};
    const std::vector<uint32_t> zeros(kTileThreads);
    device.run(text,
               {.grid = {blocks}, .block = {kTileThreads}, .arguments = {device.upload(zeros), device.upload(zeros)}});
  };
  std::string kinds;
  bool hasPassed = false;
  ReferenceModel model;
  run(model);
  for (const bool screens : {false, true}) {
    analysis::Collector collector;
    const auto onTrial = [&](const std::string& /*kernel*/, std::string_view verdict) {
      hasPassed = verdict == "passed";
    };
    analysis::RaceDetector races{collector, {.screens = screens, .onTrial = onTrial}};
    run(races);
    kinds = collector.report().findings.empty() ? "" : collector.report().findings[0].kind;
    CHECK(kinds == (model.races().empty() ? "" : *model.races().begin()));
  }
  return {kinds, hasPassed};
}

TEST_CASE("a copy that is dropped does not race with the store of the copy that is kept") {
  const std::pair<std::string, bool> clean{"", true};
  const std::pair<std::string, bool> racy{"global-race", false};
  const std::string scalar = "ld.global.u32 %r1, [%rd1]; add.u32 %r2, %r1, 1; @%p0 st.global.u32 [%rd1], %r2;";
  const std::string block = "ld.global.u32 %r1, [%rd3]; add.u32 %r2, %r1, 1; @%p1 st.global.u32 [%rd3], %r2;";
  CHECK(verdictOn(scalar) == clean);
  CHECK(verdictOn(block) == clean);
  CHECK(verdictOn(block + "shfl.sync.bfly.b32 %r3, %r1, 8, 31, -1; @%p0 st.global.u32 [%rd0], %r3;") == clean);
  CHECK(verdictOn("ld.global.u32 %r1, [%rd1]; setp.ne.u32 %p2, %r1, 0; @%p2 bra done;"
                  "@%p0 st.global.u32 [%rd1], 1; done:") == clean);

  CHECK(verdictOn(scalar, 2) == racy);
  CHECK(verdictOn(block, 2) == racy);
  CHECK(verdictOn(scalar + "st.global.u32 [%rd2], %r1;") == racy);
  CHECK(verdictOn(scalar + "mad.wide.u32 %rd4, %r1, 4, %rd0; ld.global.u32 %r3, [%rd4];") == racy);
  CHECK(verdictOn(scalar + "setp.ne.u32 %p2, %r1, 0; @%p2 bra done; st.global.u32 [%rd2], 1; done:") == racy);
  CHECK(verdictOn(block + "shfl.sync.bfly.b32 %r3, %r1, 16, 31, -1; @%p0 st.global.u32 [%rd0], %r3;") == racy);
}

/// Each thread loads a word of its own into %r1. Random steps follow, of which some store under guards.
std::string randomUses(std::mt19937& random) {
  const auto below = [&](size_t count) { return static_cast<unsigned>(random() % count); };
  static constexpr std::array kSteps{
      "and.b32 %r{0}, %r{1}, {4};",
      "and.b32 %r{0}, %r0, {4};",
      "or.b32 %r{0}, %r{1}, %r{2};",
      "xor.b32 %r{0}, %r{1}, %r{2};",
      "and.b32 %r{0}, %r{1}, %r{2};",
      "not.b32 %r{0}, %r{1};",
      "shr.u32 %r{0}, %r{1}, {5};",
      "shr.s32 %r{0}, %r{1}, {5};",
      "shl.b32 %r{0}, %r{1}, {5};",
      "bfe.u32 %r{0}, %r{1}, {5}, 3;",
      "selp.b32 %r{0}, %r{1}, %r{2}, %p{3};",
      "mov.b32 %r{0}, 3; @%p{3} mov.b32 %r{0}, %r{1};",
      "shfl.sync.bfly.b32 %r{0}, %r{1}, {5}, 31, -1;",
      "shfl.sync.idx.b32 %r{0}, %r{1}, {5}, 31, -1;",
      "shfl.sync.bfly.b32 %r{0}, %r{1}, %r{2}, 31, -1;",
      "mov.b32 %r99, -1; redux.sync.add.u32 %r{0}, %r{1}, %r99;",
      "mov.b32 %r{0}, 1; @%p{3} bra over{0}; add.u32 %r{0}, %r{1}, 5; over{0}:",
  };
  static constexpr std::array kTests{"setp.eq.u32 %p{0}, %r{1}, 0;",   "setp.ne.u32 %p{0}, %r{1}, {4};",
                                     "setp.lt.s32 %p{0}, %r{1}, {4};", "setp.gt.u32 %p{0}, %r{1}, {4};",
                                     "and.pred %p{0}, %p{1}, %p{3};",  "or.pred %p{0}, %p{2}, %p{3};",
                                     "not.pred %p{0}, %p{3};"};
  static constexpr std::array kStores{"",
                                      "",
                                      "",
                                      "",
                                      "@%p{3} st.global.u32 [%rd2+{6}], %r{1};",
                                      "@!%p{3} st.global.u32 [%rd2+{6}], %r{1};",
                                      "@%p{3} bra past{0}; @%p{2} st.global.u32 [%rd2+{6}], 1; past{0}:"};
  std::string text =
      "mad.wide.u32 %rd3, %r0, 4, %rd1; ld.global.u32 %r1, [%rd3];"
      "setp.lt.u32 %p0, %r0, 16; setp.gt.u32 %p1, %r0, 40;";
  for (unsigned n = 2; n < 10; ++n) {
    for (const char* form :
         {kSteps[below(kSteps.size())], kTests[below(kTests.size())], kStores[below(kStores.size())]}) {
      text +=
          fmt::format(fmt::runtime(form), n, below(n), below(n), below(n), below(64), below(6), n * 4 * kTileThreads);
    }
  }
  return tileKernel(text);
}

TEST_CASE("whatever the lanes that are left out load, a kernel's results are the same") {
  std::mt19937 random(1);
  unsigned partlyUsed = 0;
  for (unsigned round = 0; round < 1000; ++round) {
    const std::string text = randomUses(random);
    const ptx::Function code = ptx::parse(text).functions[0];
    const auto load = std::ranges::find(code.instructions, "ld.global.u32",
                                        [](const ptx::Instruction& each) { return each.mnemonic->spelling; });
    const analysis::UsedLoads used(code);
    std::vector<uint32_t> input;
    std::vector<uint32_t> disturbed;
    unsigned users = 0;
    for (unsigned thread = 0; thread < kTileThreads; ++thread) {
      const auto site = static_cast<uint32_t>(load - code.instructions.begin());
      const bool isUsed = emulator::hasLane(used.lanesOf(site, thread / 32), thread % 32);
      input.push_back(static_cast<uint32_t>(random() % 3 == 0 ? 0 : random() % 64));
      disturbed.push_back(isUsed ? input.back() : ~input.back());
      users += isUsed ? 1 : 0;
    }
    partlyUsed += users != 0 && users != kTileThreads ? 1 : 0;
    TestDevice device;
    const auto resultsFor = [&](const std::vector<uint32_t>& words) {
      const uint64_t results = device.allocate(10 * 4 * kTileThreads);
      device.run(text, {.block = {kTileThreads}, .arguments = {results, device.upload(words)}});
      return device.download<uint32_t>(results);
    };
    INFO(text);
    REQUIRE(resultsFor(input) == resultsFor(disturbed));
  }
  CHECK(partlyUsed > 100);
}

}  // namespace
}  // namespace cudaemu::tests
