// The profiler's counts, against values worked out on paper.

#include "analysis/profile/profiler.h"

#include <fmt/core.h>

#include "analysis/reports/json.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

/// %r0 is the thread's index, %rd0 and %rd1 are two allocations, and `tile` and `other` are shared.
analysis::Report profile(const std::string& body, uint32_t threads = 32, uint32_t blocks = 1) {
  analysis::Collector collector;
  const std::atomic<bool> isOn = true;
  const auto profiler = analysis::makeProfiler({true, true}, isOn, collector);
  TestDevice device({.tools = {profiler.get()}});
  const std::string text = kernelWith(body, ".shared .align 128 .b8 tile[8192]; .shared .align 128 .b8 other[128];");
  REQUIRE(device.run(text, {{blocks}, {threads}, {device.allocate(8192), device.allocate(8192)}}) ==
          emulator::FaultKind::None);
  return collector.report();
}

analysis::Counts countsOf(const std::string& body, uint32_t threads = 32, uint32_t blocks = 1) {
  return profile(body, threads, blocks).measurements.profile.begin()->second.total();
}

struct Pattern {
  const char* name;
  const char* load;
  unsigned stride;  ///< In bytes, from lane to lane.
  unsigned offset;
  unsigned sectors;
  unsigned conflicts;
};

TEST_CASE("sectors and bank conflicts follow the lanes' pattern") {
  const auto pattern = GENERATE(values<Pattern>({
      {"coalesced", "u32 %r2", 4, 0, 4, 0},
      {"coalesced, one word off", "u32 %r2", 4, 4, 5, 0},
      {"every second word", "u32 %r2", 8, 0, 8, 1},
      {"every third word", "u32 %r2", 12, 0, 12, 0},
      {"every eighth word", "u32 %r2", 32, 0, 32, 7},
      {"a column of a 32 by 32 tile", "u32 %r2", 128, 0, 32, 31},
      {"a column of a padded tile", "u32 %r2", 132, 0, 32, 0},
      {"broadcast", "u32 %r2", 0, 64, 1, 0},
      {"bytes", "u8 %r2", 1, 0, 1, 0},
      {"doubles", "u64 %rd5", 8, 0, 8, 0},
      {"every second double", "u64 %rd5", 16, 0, 16, 2},  // Each half warp needs two passes.
      {"vectors", "v4.u32 {%r2, %r3, %r4, %r5}", 16, 0, 16, 0},
      {"a vector for all", "v4.u32 {%r2, %r3, %r4, %r5}", 0, 0, 1, 0},
      {"a column of vectors", "v4.u32 {%r2, %r3, %r4, %r5}", 128, 0, 32, 28},  // Each quarter needs eight.
      {"a padded column of vectors", "v4.u32 {%r2, %r3, %r4, %r5}", 144, 0, 32, 0},
  }));
  INFO(pattern.name);
  const analysis::Counts counts = countsOf(
      fmt::format(
          "mad.lo.u32 %r1, %r0, {1}, {2}; cvt.u64.u32 %rd3, %r1; add.u64 %rd3, %rd3, %rd0; ld.global.{0}, [%rd3];"
          "mov.u32 %r6, tile; add.u32 %r6, %r6, %r1; ld.shared.{0}, [%r6];",
          pattern.load, pattern.stride, pattern.offset),
      32, 3);
  CHECK(counts.globalRequests == 3);
  CHECK(counts.globalSectors == 3 * pattern.sectors);
  CHECK(counts.sharedRequests == 3);
  CHECK(counts.bankConflicts == 3 * pattern.conflicts);
}

TEST_CASE("a pattern that moves within sectors is counted anew") {
  // The row starts at bytes 0, 16, 32 and 48.
  const analysis::Counts counts = countsOf(
      "mov.u32 %r1, 0; again: ld.global.u32 %r2, [%rd2]; add.u64 %rd2, %rd2, 16; add.u32 %r1, %r1, 1;"
      "setp.lt.u32 %p1, %r1, 4; @%p1 bra again;");
  CHECK(counts.globalSectors == 4 + 5 + 4 + 5);
  CHECK(counts.branches == 4);
  CHECK(counts.divergentBranches == 0);
}

TEST_CASE("accesses through one register cost alike only if they are alike") {
  const analysis::Counts counts = countsOf(
      "ld.global.u32 %r2, [%rd2]; st.global.u32 [%rd2+128], 1; ld.global.u32 %r2, [%rd2+4];"
      "setp.lt.u32 %p1, %r0, 8; @%p1 ld.global.u32 %r2, [%rd2]; mov.u64 %rd2, %rd1; ld.global.u32 %r2, [%rd2];");
  CHECK(counts.globalRequests == 5);
  CHECK(counts.globalSectors == 4 + 4 + 5 + 1 + 1);
}

TEST_CASE("a request that spans variables or allocations is one") {
  const analysis::Counts counts = countsOf(
      "setp.lt.u32 %p1, %r0, 16; selp.u64 %rd3, %rd0, %rd1, %p1; ld.global.u32 %r2, [%rd3];"
      "mov.u32 %r3, tile; mov.u32 %r4, other; selp.u32 %r3, %r3, %r4, %p1; ld.shared.u32 %r2, [%r3];");
  CHECK(counts.globalRequests == 1);
  CHECK(counts.globalSectors == 2);
  CHECK(counts.sharedRequests == 1);
  CHECK(counts.bankConflicts == 1);
}

TEST_CASE("instructions, lanes, branches, atomics and barriers are exact") {
  const analysis::Counts around = countsOf("", 64);
  // Eight lanes of the first warp take the slow path, and none of the second.
  const analysis::Counts counts = countsOf(
      "setp.ge.u32 %p1, %r0, 8; @%p1 bra joined; add.f32 %f1, %f1, %f1; red.global.add.u32 [%rd0], 1;"
      "joined: bar.sync 0;",
      64);
  CHECK(counts.instructions - around.instructions == 5 + 3);
  CHECK(counts.lanes - around.lanes == 3 * 64 + 2 * 8);
  CHECK(counts.branches == 2);
  CHECK(counts.divergentBranches == 1);
  CHECK(counts.atomics == 8);
  CHECK(counts.barriers == 2);
  CHECK(counts.mix.at("f32") == 1);
  CHECK(counts.mix.at("atomic") == 1);
}

TEST_CASE("an indexed branch diverges only if its lanes go to different places") {
  const auto divergences = [](const char* labels) {
    return countsOf(fmt::format("and.b32 %r1, %r0, 1; list: .branchtargets {}; brx.idx %r1, list;"
                                "one: add.u32 %r2, %r2, 1; two: add.u32 %r2, %r2, 2;",
                                labels))
        .divergentBranches;
  };
  CHECK(divergences("one, two") == 1);
  CHECK(divergences("one, one, two") == 0);
}

TEST_CASE("a profile survives JSON, and adds up") {
  analysis::Report report = profile("ld.global.u32 %r2, [%rd2];");
  const analysis::Report copy = analysis::reportFromJson(toJson(report));
  CHECK(copy == report);
  report.merge(copy);
  CHECK(report.measurements.profile.begin()->second.total().globalSectors == 8);
  CHECK(report.measurements.profile.begin()->second.launchCount() == 2);
}

}  // namespace
}  // namespace cudaemu::tests
