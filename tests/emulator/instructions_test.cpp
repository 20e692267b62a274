// What no recording covers: the stack, calls with register arguments, and the misuse of asynchronous instructions.

#include "emulator/instructions/async/tensor_map.h"
#include "emulator/tool/tool.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

using emulator::FaultKind;
using Words = std::vector<uint32_t>;

/// Each thread's %r1 after `body`.
Words resultsOf(const std::string& body, std::string_view declarations = {}, unsigned threads = 4) {
  TestDevice device;
  const uint64_t out = device.allocate(size_t{4} * threads);
  REQUIRE(device.run(kernelWith(body + " st.u32 [%rd2], %r1;", declarations),
                     {.block = {threads}, .arguments = {out}}) == FaultKind::None);
  return device.download<uint32_t>(out);
}

struct FaultLog : emulator::Tool {
  struct Observer : emulator::LaunchObserver {
    explicit Observer(std::vector<emulator::Fault>& into) : faults(into) {}
    void onFault(const emulator::WarpView& /*warp*/, const emulator::Fault& fault) override { faults.push_back(fault); }
    std::vector<emulator::Fault>& faults;
  };

  std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& /*launch*/) override {
    return std::make_unique<Observer>(faults);
  }
  std::vector<emulator::Fault> faults;
};

/// The first fault of one thread, whose %rd0 points at `map`.
FaultKind faultOf(const std::string& body, emulator::TensorMap map = {}) {
  FaultLog log;
  TestDevice device({.tools = {&log}});
  map.address = device.allocate(64);
  device.run(kernelWith(body, ".shared .align 128 .b8 tile[256]; .shared .b64 bar;"),
             {.block = {1}, .arguments = {device.upload(std::vector{map})}});
  return log.faults.empty() ? FaultKind::None : log.faults.front().kind;
}

}  // namespace

TEST_CASE("alloca gives each thread aligned room that stackrestore takes back") {
  CHECK(resultsOf(R"(
    mov.u32 %r1, 0; mov.u32 %r2, 0; mad.wide.u32 %rd3, %r0, 16, 400;
    again: stacksave.u64 %rd4; alloca.u64 %rd5, %rd3, 64; add.u64 %rd6, %rd5, %rd3;
    st.local.u32 [%rd6+-4], %r0; ld.local.u32 %r3, [%rd6+-4]; add.u32 %r1, %r1, %r3;
    cvt.u32.u64 %r4, %rd5; and.b32 %r4, %r4, 63; add.u32 %r1, %r1, %r4;
    stackrestore.u64 %rd4; add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 10; @%p1 bra again;)") == Words{0, 10, 20, 30});
  CHECK(faultOf("alloca.u64 %rd5, 1000000;") == FaultKind::StackOverflow);
}

TEST_CASE("a call may pass registers and constants") {
  const char* callee = R"(.func (.reg .b32 sum) f(.reg .b32 a, .reg .f32 b, .param .b64 c) {
    .reg .b32 t; .reg .pred p; cvt.rzi.u32.f32 t, b; add.u32 sum, a, t; setp.eq.u32 p, a, 0; @p ret;
    ld.param.u32 t, [c+4]; add.u32 sum, sum, t; })";
  CHECK(resultsOf("mov.u32 %r1, 7; setp.ne.u32 %p1, %r0, 2; @%p1 call (%r1), f, (%r0, 20.5, 0x10000000000);", callee) ==
        Words{20, 277, 7, 279});
}

TEST_CASE("an mbarrier's phase needs all arrivals and all bytes") {
  CHECK(resultsOf(R"(
    mbarrier.init.shared.b64 [bar], 3; mbarrier.arrive.noComplete.shared.b64 %rd3, [bar], 1;
    mbarrier.pending_count.b64 %r1, %rd3; mbarrier.arrive_drop.shared.b64 _, [bar];
    mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
    mbarrier.test_wait.shared.b64 %p1, [bar], %rd3; @%p1 add.u32 %r1, %r1, 10;
    mbarrier.complete_tx.shared.b64 [bar], 16;
    mbarrier.test_wait.shared.b64 %p1, [bar], %rd3; @%p1 add.u32 %r1, %r1, 100;
    mbarrier.arrive.shared.b64 _, [bar], 2;
    mbarrier.test_wait.parity.shared.b64 %p1, [bar], 1; @%p1 add.u32 %r1, %r1, 1000;)",
                  ".shared .b64 bar;", 1) == Words{1103});
}

TEST_CASE("a cluster's barrier does not wait for threads that have exited") {
  TestDevice device;
  const uint64_t out = device.allocate(256);
  const std::string kernel = kernelWith(R"(
    mov.u32 %r1, %cluster_ctarank; setp.eq.u32 %p1, %r1, 1; setp.ge.and.u32 %p2, %r0, 20, %p1; @%p2 exit;
    mapa.shared::cluster.u32 %r2, count, 0; @%p1 red.shared::cluster.add.u32 [%r2], 1;
    barrier.cluster.arrive; barrier.cluster.wait; ld.shared.u32 %r3, [count]; @!%p1 st.u32 [%rd2], %r3;)",
                                        ".shared .b32 count;");
  REQUIRE(device.run(kernel, {.grid = {2}, .block = {64}, .arguments = {out}, .cluster = {2}}) == FaultKind::None);
  CHECK(device.download<uint32_t>(out) == Words(64, 20));
}

TEST_CASE("a misused mbarrier is reported") {
  const std::string one = "mbarrier.init.shared.b64 [bar], 1;";
  CHECK(faultOf(one + "mbarrier.arrive.shared.b64 _, [bar];") == FaultKind::None);
  CHECK(faultOf(one + "mbarrier.arrive.shared.b64 _, [bar], 2;") == FaultKind::InvalidSync);
  CHECK(faultOf(one + "mbarrier.arrive.noComplete.shared.b64 _, [bar], 1;") == FaultKind::InvalidSync);
  CHECK(faultOf(one + "mbarrier.expect_tx.shared.b64 [bar], 0x100000;") == FaultKind::InvalidSync);
  CHECK(faultOf(one + "mbarrier.inval.shared.b64 [bar]; mbarrier.arrive.shared.b64 _, [bar];") ==
        FaultKind::InvalidSync);
  CHECK(faultOf("mbarrier.init.shared.b64 [bar], 0;") == FaultKind::InvalidSync);
  CHECK(faultOf("mbarrier.init.b64 [%rd0], 1;") == FaultKind::IllegalInstruction);
}

TEST_CASE("a bad bulk copy or descriptor gives a fault") {
  const auto store = [](const std::string& x) {
    return "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd0, {" + x + "}], [tile];";
  };
  const emulator::TensorMap valid{.sizes = {256}, .box = {32}, .steps = {1}, .rank = 1};
  CHECK(faultOf(store("32"), valid) == FaultKind::None);
  CHECK(faultOf(store("48"), valid) == FaultKind::OutOfBounds);
  CHECK(faultOf(store("1"), valid) == FaultKind::IllegalInstruction);  // As an H100 does.
  CHECK(faultOf(store("0")) == FaultKind::IllegalInstruction);
  CHECK(faultOf("cp.async.bulk.global.shared::cta.bulk_group [%rd0], [tile], 24;") == FaultKind::IllegalInstruction);
  CHECK(faultOf("cp.async.bulk.global.shared::cta.bulk_group [%rd0], [tile], 144;") == FaultKind::OutOfBounds);
  CHECK(faultOf("cp.async.ca.shared.global [tile+4], [%rd0], 8;") == FaultKind::Misaligned);
  CHECK(faultOf("tex.1d.v4.f32.s32 {%f1, %f2, %f3, %f4}, [%rd0, {0}];") == FaultKind::InvalidAddress);
  CHECK(faultOf("wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%r1, %r2}, 0x3fff, 0x3fff, 1, 1, 1, 0, 0;") ==
        FaultKind::OutOfBounds);
}

}  // namespace cudaemu::tests
