// The borders of each check: the nearest correct kernel beside each faulty one.

#include <fmt/core.h>

#include "analysis/checks/filter/launch_filter.h"
#include "tests/analysis/checked.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

using emulator::OperationPtr;

TEST_CASE("stores of one value do not race, but what was there before the block is no value") {
  CHECK(findingsOf("st.shared.u32 [data], 7; st.global.u32 [%rd1], 7;", {64}).empty());
  CHECK(findingsOf("st.shared.u32 [data], %r0;") == "shared-race");
  CHECK(findingsOf("st.global.u32 [%rd1], %r0;", {4096}) == "global-race");
  CHECK(findingsOf("setp.eq.u32 %p0, %r0, 0; @%p0 st.shared.u32 [data], 0; ld.shared.u32 %r1, [data];") ==
        "shared-race");
}

TEST_CASE("a store repeats a value only if all of its bytes do") {
  for (const auto& [type, size] : {std::pair{"u8", 1}, {"u16", 2}, {"u32", 4}, {"u64", 8}}) {
    const auto storing = [&, type = type, size = size](uint64_t value) {
      return findingsOf(fmt::format("mad.wide.u32 %rd3, %r0, {}, %rd1; mov.u32 %r1, %ctaid.x; "
                                    "cvt.u64.u32 %rd4, %r1; mul.lo.u64 %rd4, %rd4, {}; st.global.{} [%rd3], %rd4;",
                                    size, value, type),
                        {2});
    };
    CHECK(storing(uint64_t{2} << (8 * size - 1)).empty());  // It is cut to zero.
    CHECK(storing(uint64_t{1} << (8 * size - 1)) == "global-race");
  }
}

TEST_CASE("threads may share a word, and work on their own bytes for longer than a block's log holds") {
  constexpr std::string_view kBody = R"(
      mov.u32 %r1, data; add.u32 %r1, %r1, %r0; st.shared.u8 [%r1], 0; bar.sync 0; {} mov.u32 %r2, 0;
      again: ld.shared.u8 %r3, [%r1]; add.u32 %r3, %r3, 1; st.shared.u8 [%r1], %r3;
      add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, {}; @%p0 bra again; {})";
  constexpr std::string_view kPeek = "setp.lt.u32 %p1, %r0, 63; @%p1 ld.shared.u8 %r4, [%r1+1];";
  for (const int turns : {1, 1000, 20000}) {
    CHECK(findingsOf(fmt::format(kBody, "", turns, "")).empty());
    CHECK(findingsOf(fmt::format(kBody, kPeek, turns, "")) == "shared-race");
    CHECK(findingsOf(fmt::format(kBody, "", turns, "bar.warp.sync -1; ld.shared.u8 %r4, [data+40];")) == "shared-race");
    CHECK(findingsOf(fmt::format(kBody, "", turns, "bar.warp.sync -1; and.b32 %r1, %r1, -4; ld.shared.u32 %r4, [%r1];"))
              .empty());
  }
}

TEST_CASE("threads that meet at different barrier instructions are between the same barriers afterwards") {
  constexpr std::string_view kBody = R"(
      st.shared.u32 [data], 0; setp.lt.u32 %p0, %r0, 32; @%p0 bra other;
      barrier.sync 0; red.shared.add.u32 [data], 1; ret;
      other: barrier.sync 0; {})";
  CHECK(findingsOf(fmt::format(kBody, "red.shared.add.u32 [data], 2;")).empty());
  CHECK(findingsOf(fmt::format(kBody, "ld.shared.u32 %r1, [data];")) == "shared-race");
}

TEST_CASE("the last block to take a ticket may read all and reset the ticket") {
  constexpr std::string_view kBody = R"(
      setp.ne.u32 %p0, %r0, 0; @%p0 ret; mov.u32 %r1, %ctaid.x; mad.wide.u32 %rd3, %r1, 4, %rd0;
      st.global.u32 [%rd3], %r1; {} atom.global.add.u32 %r2, [%rd1], 1; setp.ne.u32 %p0, %r2, 49999; @%p0 ret;
      membar.gl; ld.global.u32 %r3, [%rd0]; ld.global.u32 %r3, [%rd0+100000]; st.global.u32 [%rd1], 0;)";
  CHECK(findingsOf(fmt::format(kBody, "membar.gl;"), {50000}).empty());
  CHECK(findingsOf(fmt::format(kBody, "membar.cta;"), {50000}) == "global-race");
}

TEST_CASE("a bulk copy needs a proxy fence after ordinary writes, and a wait before the next") {
  constexpr std::string_view kBody = R"(
      mov.u32 %r1, data; mad.lo.u32 %r1, %r0, 4, %r1; st.shared.u32 [%r1], %r0; {} bar.sync 0; setp.eq.u32 %p0, %r0, 0;
      @%p0 cp.async.bulk.global.shared::cta.bulk_group [%rd0], [data], 256; cp.async.bulk.commit_group; {}
      bar.sync 0; st.shared.u32 [%r1], 99;)";
  CHECK(findingsOf(fmt::format(kBody, "fence.proxy.async;", "cp.async.bulk.wait_group.read 0;")).empty());
  CHECK(findingsOf(fmt::format(kBody, "", "cp.async.bulk.wait_group.read 0;")) == "shared-race");
  CHECK(findingsOf(fmt::format(kBody, "fence.proxy.async;", "cp.async.bulk.wait_group.read 1;")) == "shared-race");
}

TEST_CASE("an unwritten value is reported only when it is used") {
  const auto after = [](std::string_view use) { return findingsOf(fmt::format("ld.global.u32 %r1, [%rd2]; {}", use)); };
  CHECK(after("st.global.u32 [%rd2+1024], %r1;").empty());
  CHECK(after("add.u32 %r2, %r1, 1; setp.lt.u32 %p0, %r0, 64; selp.b32 %r3, 5, %r2, %p0; st.global.u32 [%rd2], %r3;")
            .empty());
  CHECK(after("and.b32 %r2, %r1, -8; or.b32 %r2, %r2, 5; and.b32 %r2, %r2, 7; setp.eq.u32 %p0, %r2, 0; @%p0 ret;")
            .empty());
  CHECK(after("and.b32 %r2, %r1, 1; setp.eq.u32 %p0, %r2, 0; @%p0 ret;") == "uninitialized-read");
  CHECK(after("mad.wide.u32 %rd3, %r1, 4, %rd1; ld.global.u32 %r2, [%rd3];") == "uninitialized-read");
  CHECK(after("red.global.add.u32 [%rd1], %r1;") == "uninitialized-read");
  CHECK(after("shfl.sync.bfly.b32 %r2, %r1, 1, 31, -1; add.u32 %r2, %r2, 1; st.global.u32 [%rd2], %r2;") ==
        "uninitialized-read");
  CHECK(after("add.u32 %r2, %r1, 1; mov.u32 %r3, data; mad.lo.u32 %r3, %r0, 4, %r3; st.shared.u32 [%r3], %r2;"
              "ld.shared.u32 %r4, [%r3]; st.global.u32 [%rd2], %r4;") == "uninitialized-read");
}

TEST_CASE("an unwritten value is followed through a call") {
  constexpr std::string_view kFunction = R"(.func (.param .b32 result) next(.param .b32 value) {
      .reg .b32 x; ld.param.b32 x, [value]; add.u32 x, x, 1; st.param.b32 [result], x; ret; })";
  constexpr std::string_view kBody = R"(ld.global.u32 %r1, [{}];
      {{ .param .b32 a; .param .b32 b; st.param.b32 [a], %r1; call (b), next, (a); ld.param.b32 %r2, [b]; }}
      st.global.u32 [%rd2], %r2;)";
  CHECK(findingsOf(fmt::format(kBody, "%rd1"), {}, kFunction).empty());
  CHECK(findingsOf(fmt::format(kBody, "%rd2"), {}, kFunction) == "uninitialized-read");
}

TEST_CASE("a wait is a deadlock only if its counter cannot end it") {
  constexpr std::string_view kBody = R"(setp.ne.u32 %p0, %r0, 0; @%p0 ret; mov.u32 %r2, 0;
      poll: ld.volatile.global.u32 %r1, [%rd1]; setp.ne.u32 %p0, %r1, 0; @%p0 ret;
      add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, {}; @%p1 bra poll; {})";
  CHECK(findingsOf(fmt::format(kBody, 10'000'000, "")).empty());
  CHECK(findingsOf(fmt::format(kBody, 16, "nanosleep.u32 %r2; bra poll;"), {8}) == "deadlock");
}

TEST_CASE("lanes that leave a warp's mask are not ordered by its barrier") {
  constexpr std::string_view kBody = R"(setp.eq.u32 %p0, %r0, 31; @%p0 st.shared.u32 [data], 1;
      setp.ge.u32 %p0, %r0, 16; @%p0 ret; bar.warp.sync {}; ld.shared.u32 %r1, [data];)";
  CHECK(findingsOf(fmt::format(kBody, -1)).empty());
  CHECK(findingsOf(fmt::format(kBody, 0xffff)) == "shared-race");
}

TEST_CASE("operations race to the byte, even when one has long ended") {
  Checked checked;
  const OperationPtr first = checked.fill(checked.zeroed, 70001);
  checked.fill(checked.zeroed + 70001, 100);
  checked.fill(checked.zeroed, 10, first);
  CHECK(checked.found().empty());
  checked.fill(checked.zeroed + 70000, 1);
  CHECK(checked.found() == "stream-race");
}

TEST_CASE("a stream-ordered free must follow every use") {
  for (const bool isOrdered : {true, false}) {
    Checked checked;
    const OperationPtr use = checked.fill(checked.zeroed, 4);
    checked.submit(std::make_shared<emulator::Release>(emulator::HostStack{}, checked.device.memory,
                                                       *checked.device.memory.holding(checked.zeroed)),
                   isOrdered ? use : nullptr);
    CHECK(checked.found() == (isOrdered ? "" : "use-after-free"));
  }
}

TEST_CASE("a use must follow its stream-ordered allocation") {
  for (const bool isOrdered : {true, false}) {
    Checked checked;
    const OperationPtr allocation = checked.allocateInOrder(checked.zeroed);
    checked.fill(checked.zeroed, 4, isOrdered ? allocation : nullptr);
    CHECK(checked.found() == (isOrdered ? "" : "stream-race"));
  }
}

TEST_CASE("a use that misses both the allocation and the first write is one finding") {
  Checked checked;
  checked.fill(checked.zeroed, 4, checked.allocateInOrder(checked.zeroed));
  checked.fill(checked.zeroed, 4);
  REQUIRE(checked.found() == "stream-race");
  CHECK(checked.collector.report().findings[0].message.starts_with("race between"));
}

TEST_CASE("a gate follows only what wrote its own word") {
  for (const uint64_t written : {56, 59, 60, 63, 64}) {
    Checked checked;
    checked.fill(checked.zeroed + written, 1, checked.fill(checked.unwritten, 4));
    const auto gate = std::make_shared<emulator::ValueWait>(
        emulator::HostStack{}, *checked.device.memory.holding(checked.zeroed), checked.zeroed + 60, 4);
    checked.fill(checked.unwritten, 4, checked.submit(gate, nullptr));
    CHECK(checked.found() == (written >= 60 && written < 64 ? "" : "stream-race"));
  }
}

TEST_CASE("a filter leaves launches out, and the report names them") {
  analysis::Collector collector;
  analysis::LaunchFilter filter(std::make_unique<analysis::RaceDetector>(collector, analysis::RaceDetector::Options{}),
                                {.kernels = "^te", .firstLaunches = 1, .collector = &collector});
  TestDevice device({.tools = {&filter}});
  for (const char* body : {"", "st.global.u32 [%rd0], %r0;"}) {
    collector.countLaunch(true);
    device.run(kernelWith(body), {.arguments = {device.allocate(4)}});
  }
  const analysis::Report report = collector.report();
  CHECK(report.findings.empty());
  CHECK(report.checkedLaunches == 1);
  CHECK(report.leftOut.at("test") == 1);
}

}  // namespace
}  // namespace cudaemu::tests
