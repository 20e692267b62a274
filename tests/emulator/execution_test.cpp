// Divergence, waiting, calls and faults, on hand-written PTX.

#include <xmmintrin.h>

#include <cfenv>
#include <numeric>

#include "tests/support/catch.h"
#include "tests/support/test_device.h"

using namespace cudaemu;
using emulator::FaultKind;
using tests::kernelWith;
using tests::TestDevice;

namespace {

/// What each thread of one block leaves in %r1.
std::vector<uint32_t> run(const std::string& body, unsigned threads = 32, std::string_view declarations = {}) {
  TestDevice device;
  const uint64_t words = device.allocate(4 * size_t{threads});
  REQUIRE(device.run(kernelWith(body + "st.global.u32 [%rd2], %r1;", declarations),
                     {.block = {threads}, .arguments = {words, device.allocate(8)}}) == FaultKind::None);
  return device.download<uint32_t>(words);
}

FaultKind faultOf(const std::string& body, std::string_view declarations = {}) {
  return TestDevice().run(kernelWith(body, declarations), {.block = {64}});
}

}  // namespace

TEST_CASE("lanes reconverge after a branch, whatever the order of the text") {
  const auto masks = run(R"(setp.lt.u32 %p1, %r0, 5; @%p1 bra cold;
    join: activemask.b32 %r1; bra done;
    cold: add.u32 %r2, %r0, 1; bra join;
    done:)");
  CHECK(masks == std::vector<uint32_t>(32, 0xffffffff));
}

TEST_CASE("lanes that continue a loop early wait for the iteration to end") {
  const auto masks = run(R"(mov.u32 %r1, -1; mov.u32 %r2, 0; setp.lt.u32 %p1, %r0, 5;
    head: activemask.b32 %r3; and.b32 %r1, %r1, %r3;
    add.u32 %r2, %r2, 1; setp.gt.u32 %p2, %r2, 3; @%p2 bra done;
    @%p1 bra head;
    add.u32 %r4, %r0, 1; bra head;
    done:)");
  CHECK(masks == std::vector<uint32_t>(32, 0xffffffff));
}

TEST_CASE("a loop with two ways in runs") {
  const auto counts = run(R"(mov.u32 %r1, 0; setp.lt.u32 %p1, %r0, 1; @%p1 bra units;
    tens: add.u32 %r1, %r1, 10;
    units: add.u32 %r1, %r1, 1; setp.lt.u32 %p2, %r1, 30; @%p2 bra tens;)",
                          2);
  CHECK(counts == std::vector<uint32_t>{34, 33});
}

TEST_CASE("lanes of one warp take a lock in turn") {
  auto tickets = run(R"(spin: atom.acquire.gpu.global.cas.b32 %r2, [%rd1], 0, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra spin;
    ld.global.u32 %r1, [%rd1+4]; add.u32 %r3, %r1, 1; st.global.u32 [%rd1+4], %r3;
    st.release.gpu.global.u32 [%rd1], 0;)",
                     64);
  std::vector<uint32_t> wanted(64);
  std::iota(wanted.begin(), wanted.end(), 0);
  std::sort(tickets.begin(), tickets.end());
  CHECK(tickets == wanted);
}

TEST_CASE("one worker keeps all blocks of a grid barrier live") {
  TestDevice device;
  const uint64_t count = device.allocate(4);
  const std::string ptx = kernelWith(R"(red.release.gpu.global.add.u32 [%rd0], 1;
    spin: ld.acquire.gpu.global.u32 %r1, [%rd0]; setp.lt.u32 %p1, %r1, 500; @%p1 bra spin;)");
  CHECK(device.run(ptx, {.grid = {500}, .block = {1}, .arguments = {count}}) == FaultKind::None);
  CHECK(device.view<uint32_t>(count)[0] == 500);
}

TEST_CASE("exited lanes do not count at a barrier or a vote") {
  const auto counts = run(R"(setp.ge.u32 %p1, %r0, 40; @%p1 exit;
    bar.red.popc.u32 %r1, 0, !%p1; vote.sync.ballot.b32 %r2, !%p1, -1; popc.b32 %r2, %r2; mad.lo.u32 %r1, %r1, 100, %r2;)",
                          96);
  CHECK(counts[0] == 4032);
  CHECK(counts[39] == 4008);
  CHECK(counts[40] == 0);
}

TEST_CASE("each lane recurses to its own depth") {
  const char* sum = R"(.func (.param .b32 result) sum(.param .b32 n) { .reg .b32 a, b; .reg .pred done;
    ld.param.b32 a, [n]; setp.eq.u32 done, a, 0; @done bra out;
    { .param .b32 in; .param .b32 back; sub.u32 b, a, 1; st.param.b32 [in], b; call (back), sum, (in); ld.param.b32 b, [back]; }
    add.u32 a, a, b;
    out: st.param.b32 [result], a; ret; })";
  const std::string call =
      "{ .param .b32 in; .param .b32 back; st.param.b32 [in], %r0; call (back), sum, (in); ld.param.b32 %r1, [back]; }";
  const auto sums = run(call, 32, sum);
  for (uint32_t n = 0; n < 32; ++n) CHECK(sums[n] == n * (n + 1) / 2);
  CHECK(faultOf("mov.u32 %r0, -1;" + call, sum) == FaultKind::StackOverflow);
}

TEST_CASE("a product is fused into its sum only as ptxas would") {
  // (1 + 2^-12)^2 - 1 keeps its 2^-24 only if the product is not rounded first.
  const auto result = [](const std::string& body) {
    return run("mov.f32 %f1, 0f3F800800;" + body + "mov.b32 %r1, %f3;", 1)[0];
  };
  CHECK(result("mul.f32 %f2, %f1, %f1; sub.f32 %f3, %f2, 0f3F800000;") == 0x3a000400);
  CHECK(result("mul.f32 %f2, %f1, %f1; mov.f32 %f1, 0f00000000; sub.f32 %f3, %f2, 0f3F800000;") == 0x3a000400);
  CHECK(result("mul.rn.f32 %f2, %f1, %f1; sub.f32 %f3, %f2, 0f3F800000;") == 0x3a000000);
  CHECK(result("mul.f32 %f2, %f1, %f1; sub.f32 %f3, %f2, 0f3F800000; st.global.f32 [%rd1], %f2;") == 0x3a000000);
}

TEST_CASE("faults end the launch with their own kind") {
  CHECK(faultOf("st.global.u32 [%rd2], 1;") == FaultKind::InvalidAddress);
  CHECK(faultOf("ld.shared.u32 %r1, [s+2];", ".shared .align 4 .b8 s[16];") == FaultKind::Misaligned);
  CHECK(faultOf("mov.u64 %rd3, c; st.u32 [%rd3], 1;", ".const .u32 c;") == FaultKind::InvalidAddress);
  CHECK(faultOf("trap;") == FaultKind::Trap);
  CHECK(faultOf("shr.u32 %r1, %r0, 5; barrier.sync %r1;") == FaultKind::Deadlock);
}

TEST_CASE("what we lack fails only a launch that reaches it") {
  const std::string lacking = GENERATE("add.frobnicate.u32 %r1, %r0, 1;", "tcgen05.shift.cta_group::1.down [%r0];");
  CHECK(faultOf("setp.gt.u32 %p1, %r0, 99; @%p1 " + lacking) == FaultKind::None);
  CHECK(faultOf("setp.gt.u32 %p1, %r0, 62; @%p1 " + lacking) == FaultKind::Unsupported);
}

TEST_CASE("a launch neither takes nor changes its caller's rounding mode") {
  std::fesetround(FE_UPWARD);
  const auto sums = run("cvt.rn.f32.u32 %f0, %r0; add.f32 %f1, %f0, 0f4E800000; mov.b32 %r1, %f1;");
  const int mode = _MM_GET_ROUNDING_MODE();
  std::fesetround(FE_TONEAREST);
  CHECK(sums == std::vector<uint32_t>(32, 0x4e800000));
  CHECK(mode == _MM_ROUND_UP);
}
