// The race detector against the reference model, on generated kernels and on those with one synchronisation removed.

#include <fmt/format.h>

#include <random>

#include "analysis/checks/races/race_detector.h"
#include "tests/analysis/reference_model.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

constexpr unsigned kBlocks = 2;
constexpr unsigned kThreads = 96;

/// %r1 is the thread's index in the grid. Data lies at %rd0 and in `data`, flags at %rd1.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed), space_(oneOf({"shared", "global"})) {}

  /// Threads take turns at one word, each handing over to the next by some means that may or may not suffice.
  std::vector<std::string> relay() {
    unsigned holder = below(kBlocks * kThreads);
    for (unsigned turn = 0, turns = 2 + below(3); turn < turns; ++turn) {
      const std::array choices{holder ^ (1 + below(31)), holder / kThreads * kThreads + below(kThreads),
                               below(kBlocks * kThreads)};
      const unsigned next = choices[below(3)];
      lines_.push_back(fmt::format("setp.eq.u32 %p1, %r1, {}; setp.eq.u32 %p2, %r1, {};", holder, next));
      if (turn != 0) handOver(turn, holder, next);
      lines_.push_back(fmt::format("mov.u64 %rd3, {}; @%p2 {}", base(), access(oneOf({8U, 32U, 32U, 32U, 64U}))));
      holder = next;
    }
    return lines_;
  }

  /// Many threads touch an array in regular and irregular patterns, with barriers of all sizes between.
  std::vector<std::string> sweeps() {
    const unsigned usual = oneOf({8U, 16U, 32U, 32U, 64U});
    for (unsigned step = 0, steps = 2 + below(3); step < steps; ++step) {
      const unsigned bits = below(5) == 0 ? oneOf({8U, 32U, 64U}) : usual;
      const char* index =
          oneOf({"mov.u32 %r2, %r0;", "mov.u32 %r2, %r0;", "xor.b32 %r2, %r0, 1;", "sub.u32 %r2, 95, %r0;",
                 "xor.b32 %r2, %r0, 20;", "add.u32 %r2, %r0, 3;", "mul.lo.u32 %r2, %r0, 2;", "shr.u32 %r2, %r0, 4;",
                 "mul.lo.u32 %r2, %r0, 37; rem.u32 %r2, %r2, 96;", "mov.u32 %r2, 5;"});
      const char* chosen = oneOf({"setp.lt.u32 %p1, %r0, 96;", "setp.lt.u32 %p1, %r0, 96;", "setp.lt.u32 %p1, %r0, 20;",
                                  "and.b32 %r3, %r0, 3; setp.eq.u32 %p1, %r3, 0;", "setp.eq.u32 %p1, %r1, 37;"});
      const unsigned blockStride = space_ == "global" && below(8) != 0 ? 2048 : 0;
      lines_.push_back(
          fmt::format("{} {} mov.u64 %rd3, {}; mad.wide.u32 %rd3, %r2, {}, %rd3; "
                      "mad.wide.u32 %rd3, %r9, {}, %rd3; @%p1 {}",
                      index, chosen, base(), bits / 8, blockStride, access(bits)));
      lines_.emplace_back(oneOf({"bar.sync 0;", "bar.sync 0;", "bar.sync 0;", "bar.warp.sync -1;", "",
                                 "and.b32 %r3, %r0, 24; shl.b32 %r3, 255, %r3; bar.warp.sync %r3;",
                                 "setp.lt.u32 %p3, %r0, 64; @%p3 bar.sync 1, 64;"}));
    }
    return lines_;
  }

  /// Hundreds of strong stores cover each other in a few words. Then one thread, ordered after some or all, comes
  /// there.
  std::vector<std::string> crowds() {
    const unsigned blockStride = space_ == "global" && below(2) == 0 ? 2048 : 0;
    const std::string place = fmt::format("mov.u64 %rd3, {}; mad.wide.u32 %rd3, %r9, {}, %rd3;", base(), blockStride);
    const bool isNarrow = below(4) == 0;
    for (unsigned step = 0, steps = 3 + below(3); step < steps; ++step) {
      // The first step has threads that the others lack.
      lines_.push_back(fmt::format(
          "{} mad.lo.u32 %r2, %r1, %r1, {}; rem.u32 %r2, %r2, {}; mad.wide.u32 %rd3, %r2, 4, %rd3; "
          "setp.lt.u32 %p1, %r0, {}; @%p1 st.relaxed.{}.{}.u32 [%rd3], 1;",
          place, step, oneOf({7U, 11U}), step == 0 ? oneOf({64U, 65U, 96U}) : 64, isNarrow ? scope() : "gpu", space_));
    }
    lines_.emplace_back(oneOf({"bar.sync 0;", "setp.lt.u32 %p3, %r0, 64; @%p3 bar.sync 1, 64;"}));
    const unsigned last = below(64);
    if (below(2) == 0) {
      lines_.push_back(fmt::format("setp.eq.u32 %p1, %r1, {}; setp.eq.u32 %p2, %r1, {};", kThreads, last));
      handOver(2, kThreads, last);
    }
    lines_.push_back(
        fmt::format("{} setp.eq.u32 %p2, %r1, {}; @%p2 ld.{}.u32 %r4, [%rd3+{}];", place, last, space_, 4 * below(7)));
    return lines_;
  }

 private:
  unsigned below(unsigned count) { return static_cast<unsigned>(random_() % count); }
  template <class T>
  T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<unsigned>(choices.size()))];
  }
  const char* scope() { return oneOf({"cta", "gpu", "gpu", "sys"}); }
  const char* base() const { return space_ == "shared" ? "data" : "%rd0"; }

  std::string access(unsigned bits) {
    const char* value = bits == 64 ? "%rd4" : "%r4";
    const unsigned kind = below(bits < 32 ? 6 : 8);
    const std::string strength = kind >= 6 || below(6) == 0 ? fmt::format(".relaxed.{}", scope()) : "";
    if (kind < 3) return fmt::format("ld{}.{}.u{} {}, [%rd3];", strength, space_, bits, value);
    if (kind < 6) return fmt::format("st{}.{}.u{} [%rd3], {};", strength, space_, bits, value);
    return fmt::format("atom{}.{}.add.u{} {}, [%rd3], 1;", strength, space_, bits, value);
  }

  /// The threads for which `guard` holds repeat `read` until it gives `value`.
  std::string pollUntil(const char* guard, const std::string& read, unsigned value) {
    return fmt::format(
        "@!{1} bra done{0}; poll{0}: {2} setp.eq.u32 %p3, %r5, {3}; @%p3 bra done{0}; "
        "nanosleep.u32 1; bra poll{0}; done{0}:",
        loops_++, guard, read, value);
  }

  void handOver(unsigned turn, unsigned from, unsigned to) {
    const unsigned means = below(8);
    if (means < 2) {
      lines_.emplace_back(means == 0 ? "bar.sync 0;" : "bar.warp.sync -1;");
      return;
    }
    if (means == 2 && from / kThreads == to / kThreads && from / 32 != to / 32) {
      return lines_.push_back(
          fmt::format("shr.u32 %r3, %r1, 5; setp.eq.u32 %p3, %r3, {1}; setp.eq.u32 %p4, %r3, {2}; "
                      "@%p3 bar.arrive {0}, 64; @%p4 bar.sync {0}, 64;",
                      turn, from / 32, to / 32));
    }
    const std::string flag = fmt::format("[%rd1+{}]", 4 * turn);
    const bool fencesFirst = below(2) == 0;
    const bool fencesLast = below(2) == 0;
    if (fencesFirst) lines_.push_back(fmt::format("@%p1 fence.{}.{};", oneOf({"sc", "acq_rel"}), scope()));
    const std::string release = fmt::format("{}.{}.global", fencesFirst ? "relaxed" : "release", scope());
    const std::array signals{fmt::format("@%p1 st.{}.u32 {}, 1;", release, flag),
                             fmt::format("@%p1 atom.{}.exch.b32 %r5, {}, 1;", release, flag),
                             fmt::format("@%p1 red.{}.add.u32 {}, 1;", release, flag)};
    lines_.push_back(signals[below(3)]);
    unsigned awaited = 1;
    // A third thread passes the flag on, with an atomic whose scope may be wider or narrower than either end's.
    if (const unsigned third = oneOf({from, to}) / kThreads * kThreads + below(kThreads);
        below(2) == 0 && third != from && third != to) {
      const std::string strength = fmt::format("relaxed.{}.global", scope());
      lines_.push_back(fmt::format("/* needed */ setp.eq.u32 %p4, %r1, {};", third) +
                       pollUntil("%p4", fmt::format("ld.{}.u32 %r5, {};", strength, flag), 1));
      lines_.push_back(fmt::format("@%p4 atom.{}.add.u32 %r5, {}, 1;", strength, flag));
      awaited = 2;
    }
    const std::string acquire = fmt::format("{}.{}.global", fencesLast ? "relaxed" : "acquire", scope());
    lines_.push_back(pollUntil("%p2",
                               below(2) == 0 ? fmt::format("ld.{}.u32 %r5, {};", acquire, flag)
                                             : fmt::format("atom.{}.or.b32 %r5, {}, 0;", acquire, flag),
                               awaited));
    if (fencesLast) lines_.push_back(fmt::format("@%p2 fence.{}.{};", oneOf({"sc", "acq_rel"}), scope()));
  }

  std::mt19937 random_;
  std::string space_;
  std::vector<std::string> lines_;
  unsigned loops_ = 0;
};

/// Runs both detectors on one launch, and returns whether it races.
bool agreedVerdict(const std::vector<std::string>& lines, unsigned seed) {
  const std::string body = fmt::format("{}", fmt::join(lines, "\n"));
  analysis::Collector collector;
  analysis::RaceDetector detector(collector, {.ignoreIrrelevantWrites = false});
  ReferenceModel reference;
  TestDevice device({.tools = {&detector, &reference}, .seed = seed % 4});
  const emulator::FaultKind fault = device.run(
      kernelWith("mov.u32 %r9, %ctaid.x; mad.lo.u32 %r1, %r9, 96, %r0;\n" + body, ".shared .align 8 .b8 data[2048];"),
      {.grid = {kBlocks}, .block = {kThreads}, .arguments = {device.allocate(4096), device.allocate(64)}});
  std::set<std::string> found;
  for (const analysis::Finding& finding : collector.report().findings) found.insert(finding.kind);
  INFO("seed " << seed << '\n' << body);
  REQUIRE(fault == emulator::FaultKind::None);
  CHECK(found == reference.races());
  CHECK(collector.report().incomplete.empty());
  return !found.empty();
}

void compareOn(unsigned seeds, std::vector<std::string> (Generator::*generate)()) {
  unsigned clean = 0;
  unsigned broken = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const std::vector<std::string> lines = (Generator(seed).*generate)();
    if (agreedVerdict(lines, seed)) continue;
    ++clean;
    for (size_t n = 0; n < lines.size(); ++n) {
      if (lines[n].find("bar.") == std::string::npos && lines[n].find("fence") == std::string::npos &&
          lines[n].find("poll") == std::string::npos)
        continue;
      if (lines[n].starts_with("/* needed */")) continue;  // Without it the kernel would never end.
      std::vector<std::string> fewer = lines;
      fewer[n].clear();
      broken += agreedVerdict(fewer, seed) ? 1 : 0;
    }
  }
  // Agreement means little unless both verdicts are common.
  CHECK(clean > seeds / 5);
  CHECK(clean < seeds * 4 / 5);
  CHECK(broken > seeds / 20);
}

TEST_CASE("the detector agrees with the model on hand-overs of mixed scopes") { compareOn(600, &Generator::relay); }

TEST_CASE("the detector agrees with the model on patterns of many threads") { compareOn(500, &Generator::sweeps); }

TEST_CASE("the detector agrees with the model on crowds of strong stores") { compareOn(100, &Generator::crowds); }

}  // namespace
}  // namespace cudaemu::tests
