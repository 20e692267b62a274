// How much a wait costs, and how many workers an operation gets.

#include <latch>

#include "emulator/tool/views.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

TEST_CASE("An operation that should have been short gets all workers in the end") {
  constexpr unsigned kWorkers = 6;
  struct Meeting : emulator::Operation {
    Meeting() : Operation(Kind::Task) {}
    unsigned parallelism() const override { return kWorkers; }
    std::optional<int64_t> expectedNanoseconds() const override { return 1; }
    Progress work() override {
      everyone.arrive_and_wait();
      return Progress::Exhausted;
    }

    std::latch everyone{kWorkers};
  };
  TestDevice device({.workers = kWorkers});
  for (int round = 0; round < 20; ++round) {
    const auto meeting = std::make_shared<Meeting>();
    device.scheduler.submit(meeting, {});
    device.scheduler.wait(*meeting);
    REQUIRE(meeting->everyone.try_wait());
  }
}

TEST_CASE("Lanes that spin on a lock give way to its holder at once") {
  struct AtomicCounter : emulator::Tool {
    struct Blocks : emulator::BlockObserver {
      explicit Blocks(unsigned& total) : count(total) {}
      Verdict onInstruction(emulator::WarpView& /*warp*/, const emulator::Site& /*site*/) override {
        ++count;
        return Verdict::Proceed;
      }
      unsigned& count;
    };
    struct Launch : emulator::LaunchObserver {
      explicit Launch(unsigned& total) : count(total) {}
      std::unique_ptr<emulator::BlockObserver> observeBlocks() override { return std::make_unique<Blocks>(count); }
      unsigned& count;
    };
    std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch& /*launch*/) override {
      return std::make_unique<Launch>(count);
    }
    emulator::Subscription subscribe(const emulator::Kernel& /*kernel*/, const emulator::Site& site) override {
      return {.execution = site.mnemonic().has("cas")};
    }
    unsigned count = 0;
  } counter;
  TestDevice device({.tools = {&counter}});
  const uint64_t words = device.allocate(8);
  device.run(kernelWith(R"(
    AGAIN: atom.cas.b32 %r1, [%rd0], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra AGAIN;
    ld.u32 %r2, [%rd0 + 4]; add.u32 %r2, %r2, 1; st.u32 [%rd0 + 4], %r2; atom.exch.b32 %r3, [%rd0], 0;)"),
             {.arguments = {words}});
  CHECK(device.download<uint32_t>(words)[1] == 32);
  CHECK(counter.count <= 2 * 32);
}

}  // namespace
}  // namespace cudaemu::tests
