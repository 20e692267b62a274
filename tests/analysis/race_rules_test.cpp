// Where the race check follows the manual's finer points: warpgroups, equal values, packed types and release chains.

#include "tests/analysis/checked.h"
#include "tests/support/catch.h"

namespace cudaemu::tests {
namespace {

/// Defines `data`, and sets %r1 to its address, %p0 in thread 0, and %rd5 to a descriptor of it.
constexpr std::string_view kPrologue = R"(
    mov.u32 %r1, data; and.b32 %r2, %r0, 127; mad.lo.u32 %r2, %r2, 4, %r1; st.shared.u32 [%r2], 0;
    shr.u32 %r2, %r1, 4; cvt.u64.u32 %rd5, %r2; or.b64 %rd5, %rd5, 0x800080000;
    setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [ready], 1; fence.proxy.async; bar.sync 0;)";
constexpr std::string_view kMultiply = R"(
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, {%r0, %r0, %r0, %r0}, %rd5, 0, 1, 1, 0;
    wgmma.commit_group.sync.aligned;)";

template <class... Parts>
std::string findingsAmong(unsigned threads, const Parts&... parts) {
  std::string body(kPrologue);
  ((body += parts), ...);
  Checked checked;
  checked.block = {threads};
  return checked.run(body);
}

TEST_CASE("one thread's wait ends a multiplication for its whole warpgroup, and for no other") {
  constexpr std::string_view kRefill = "@%p0 st.shared.u32 [data], 1;";
  CHECK(findingsAmong(128, kMultiply, "wgmma.wait_group.sync.aligned 0;", kRefill).empty());
  CHECK(findingsAmong(128, kMultiply, kRefill, "wgmma.wait_group.sync.aligned 0;") == "shared-race");
  CHECK(findingsAmong(128, kMultiply, kMultiply, "wgmma.wait_group.sync.aligned 1;", kRefill) == "shared-race");
  CHECK(findingsAmong(128, kMultiply, "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;", kRefill)
            .empty());
  CHECK(findingsAmong(256, kMultiply, "wgmma.wait_group.sync.aligned 0;", kRefill) == "shared-race");
}

TEST_CASE("a warpgroup's wait follows its earlier loads, but neither its stores nor its later loads") {
  constexpr std::string_view kLoad = "setp.eq.u32 %p1, %r0, 100; @%p1 ld.shared.u32 %r3, [data+400];";
  constexpr std::string_view kStore = "setp.eq.u32 %p1, %r0, 100; @%p1 st.shared.u32 [data+400], 2;";
  constexpr std::string_view kWait = "wgmma.wait_group.sync.aligned 0; @%p0 st.shared.u32 [data+400], 1;";
  CHECK(findingsAmong(128, kLoad, kMultiply, kWait).empty());
  CHECK(findingsAmong(128, kMultiply, kLoad, kWait) == "shared-race");
  CHECK(findingsAmong(128, kStore, kMultiply, kWait) == "shared-race");
}

TEST_CASE("a warpgroup's wait ends if a warp exits, and is a deadlock if a warp waits elsewhere") {
  const auto ending = [](std::string_view lastWarp) {
    return findingsAmong(128, "setp.lt.u32 %p1, %r0, 96; @%p1 bra multiply;", lastWarp, "multiply:", kMultiply,
                         "wgmma.wait_group.sync.aligned 0;");
  };
  CHECK(ending("ret;").empty());
  CHECK(ending("bar.sync 1, 64; ret;") == "deadlock");
}

TEST_CASE("stores of equal values do not race, whichever instruction makes them") {
  // Each stores what %r3 holds, or what %rd3 points to.
  for (const std::string_view store : {
           "stmatrix.sync.aligned.m8n8.x1.shared.b16 [data], {%r3};",
           "wmma.store.d.sync.aligned.row.m16n16k16.global.s32 [%rd0], {%r3, %r3, %r3, %r3, %r3, %r3, %r3, %r3}, 16;",
           "cp.async.ca.shared.global [data], [%rd3], 8; cp.async.wait_all;",
           "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [data], [%rd3], 64, [ready];",
           "cp.async.bulk.global.shared::cta.bulk_group [%rd0], [%r4], 64;",
           "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [data], %r3, [ready];",
       }) {
    const auto storing = [&](unsigned lastWarpsValue) {
      return findingsAmong(96, R"(
          @%p0 st.global.u32 [%rd1+64], 1; @%p0 st.global.u32 [%rd1+128], 2;
          @%p0 st.shared.u32 [data+112], 1; @%p0 st.shared.u32 [data+176], 2; fence.proxy.async; bar.sync 0;
          setp.lt.u32 %p1, %r0, 64;)",
                           fmt::format("selp.u32 %r3, 1, {}, %p1;", lastWarpsValue),
                           "mad.wide.u32 %rd3, %r3, 64, %rd1; mad.lo.u32 %r4, %r3, 64, %r1;", store);
    };
    INFO(store);
    CHECK(storing(1).empty());
    CHECK(storing(2).ends_with("-race"));
  }
}

TEST_CASE("equal bulk stores each need their own wait") {
  const auto waiting = [](std::string_view guard) {
    return findingsAmong(96,
                         "cp.async.bulk.global.shared::cta.bulk_group [%rd0], [data], 256; cp.async.bulk.commit_group;",
                         guard, "@%p1 cp.async.bulk.wait_group 0; bar.sync 0; @%p0 ld.global.u32 %r3, [%rd0+132];");
  };
  CHECK(waiting("setp.lt.u32 %p1, %r0, 96;").empty());
  for (const char* idler : {"0", "17", "95"})
    CHECK(waiting(fmt::format("setp.ne.u32 %p1, %r0, {};", idler)) == "global-race");
}

TEST_CASE("a copy that comes too early races with a load, though it brings the same bytes") {
  constexpr std::string_view kLoad = "ld.shared.u32 %r3, [data];";
  for (const std::string_view copy :
       {"@%p0 cp.async.ca.shared.global [data], [%rd1], 4;",
        "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [data], [%rd1], 64, [ready];"}) {
    CHECK(findingsAmong(64, kLoad, "fence.proxy.async; bar.sync 0;", copy).empty());
    CHECK(findingsAmong(64, "setp.lt.u32 %p1, %r0, 32; @!%p1 bra load; bar.sync 1, 64;", copy,
                        "ret; load: bar.arrive 1, 64;", kLoad) == "shared-race");
    CHECK(findingsAmong(64, copy, "bar.sync 0;", kLoad) == "shared-race");
  }
}

TEST_CASE("a packed atomic is morally strong with atomics on a half and on the whole word") {
  const auto beside = [](std::string_view first, std::string_view second) {
    return findingsAmong(64, ".reg .b16 half; mov.b16 half, 1; setp.lt.u32 %p1, %r0, 32; @%p1 ", first, "@!%p1 ",
                         second);
  };
  constexpr std::string_view kPair = "red.global.add.noftz.f16x2 [%rd1], %r0;";
  constexpr std::string_view kHalf = "red.global.add.noftz.f16 [%rd1+2], half;";
  constexpr std::string_view kWord = "atom.global.cas.b32 %r3, [%rd1], 0, 1;";
  CHECK(beside(kPair, kHalf).empty());
  CHECK(beside(kHalf, "red.global.add.noftz.v2.bf16x2 [%rd1], {%r0, %r0};").empty());
  CHECK(beside(kPair, kWord).empty());
  CHECK(beside(kHalf, kWord) == "global-race");
  CHECK(beside(kPair, "red.global.add.u64 [%rd1], 1;") == "global-race");
}

TEST_CASE("each element of a vector is a flag of its own") {
  const auto fencing = [](std::string_view fence) {
    return findingsAmong(64, "@%p0 st.global.u32 [%rd1+64], 1;", fence, R"(
        @%p0 st.relaxed.gpu.global.v2.u32 [%rd1], {1, 1}; setp.ne.u32 %p1, %r0, 40; @%p1 ret;
        poll: ld.acquire.gpu.global.u32 %r3, [%rd1+4]; setp.eq.u32 %p1, %r3, 0; @%p1 bra poll;
        ld.global.u32 %r3, [%rd1+64];)");
  };
  CHECK(fencing("membar.gl;").empty());
  CHECK(fencing("") == "global-race");
}

TEST_CASE(
    "a transaction releases earlier stores if it is st.async's or follows a fence, but not if it is a bulk copy's") {
  const auto signalling = [](std::string_view signal) {
    return findingsAmong(
        64, ".reg .b128 wide; mov.b128 wide, {%rd0, %rd0}; @!%p0 bra other; st.global.u32 [%rd1+64], 1;", signal, R"(
        ret; other: setp.ne.u32 %p1, %r0, 40; @%p1 ret; mbarrier.arrive.expect_tx.shared.b64 _, [ready], 16;
        poll: mbarrier.try_wait.parity.shared.b64 %p1, [ready], 0; @!%p1 bra poll; ld.global.u32 %r3, [%rd1+64];)");
  };
  CHECK(signalling("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b128 [data], wide, [ready];").empty());
  CHECK(signalling("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u64 [data], 1, [ready];"
                   "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u64 [data], 1, [ready];")
            .empty());
  CHECK(signalling("membar.cta; mbarrier.complete_tx.shared.b64 [ready], 16;").empty());
  CHECK(signalling("mbarrier.complete_tx.shared.b64 [ready], 16;") == "global-race");
  CHECK(signalling("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [data], [%rd1], 16, [ready];") ==
        "global-race");
}

}  // namespace
}  // namespace cudaemu::tests
