// The race detector against the reference model, on generated kernels and on those with one synchronisation removed.

#include <fmt/format.h>

#include <random>

#include "analysis/checks/races/race_detector.h"
#include "analysis/checks/streams/stream_race_detector.h"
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
    const auto use = [&](unsigned /*holder*/) { return "@%p2 " + access(oneOf({8U, 32U, 32U, 32U, 64U})); };
    return takeTurns(use, &Generator::handOver);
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

  /// Likewise `relay`, for threads of two launches. Only their flags are strong.
  std::vector<std::string> relayOfLaunches() {
    space_ = "global";
    return takeTurns([&](unsigned /*holder*/) { return weakAccess(); }, &Generator::handOver);
  }

  /// The holder of a word may use a bulk copy, and may or may not wait for it and fence the proxies. The two blocks are
  /// a cluster.
  std::vector<std::string> relayOfCopies() {
    return takeTurns(std::bind_front(&Generator::copy, this), &Generator::handOverInCluster);
  }

  /// Threads take turns at a volatile word, which they update, overwrite, pass on or only look at.
  std::vector<std::string> relayOfVolatiles() {
    const auto use = [&](unsigned /*holder*/) {
      const std::string load = fmt::format("@%p2 ld.volatile.{}.u32 %r{}, [%rd3];", space_, 20 + ++loops_);
      const std::array uses{fmt::format("{0} add.u32 %r{1}, %r{2}, 1; @%p2 st.volatile.{3}.u32 [%rd3], %r{1};", load,
                                        60 + loops_, 20 + loops_, space_),
                            fmt::format("{} @%p2 st.global.u32 [%rd1+{}], %r{};", load, 128 + 4 * loops_, 20 + loops_),
                            fmt::format("@%p2 st.volatile.{}.u32 [%rd3], 1;", space_), load};
      return uses[oneOf({0U, 0U, 0U, 1U, 2U, 3U})];
    };
    return takeTurns(use, &Generator::mayHandOver);
  }

  /// A launch and its dependent each touch a word, with a trigger or a wait in the same thread or another.
  std::vector<std::string> dependents() {
    space_ = "global";
    for (unsigned launch = 0; launch < 2; ++launch) {
      const auto choose = [&] {
        return fmt::format("mov.u64 %rd3, %rd0; setp.eq.u32 %p2, %r1, {};",
                           launch * kThreads + oneOf({0U, 0U, 0U, 5U, 40U}));
      };
      const std::string control =
          choose() + (launch == 0 ? " @%p2 griddepcontrol.launch_dependents;" : " @%p2 griddepcontrol.wait;");
      std::array steps{choose() + weakAccess(), control};
      if ((below(4) == 0) == (launch == 0)) std::swap(steps[0], steps[1]);
      if (launch == 0 && below(5) == 0) std::ranges::replace(steps, control, std::string());
      lines_.push_back(steps[0]);
      lines_.emplace_back(oneOf({"bar.sync 0;", "bar.sync 0;", "bar.warp.sync -1;", ""}));
      if (below(3) != 0) lines_.push_back(fmt::format("fence.acq_rel.{};", scope()));
      lines_.push_back(steps[1]);
    }
    return lines_;
  }

 private:
  template <class Use>
  std::vector<std::string> takeTurns(Use use, void (Generator::*pass)(unsigned, unsigned, unsigned)) {
    unsigned holder = below(kBlocks * kThreads);
    for (unsigned turn = 0, turns = 2 + below(3); turn < turns; ++turn) {
      const std::array choices{holder ^ (1 + below(31)), holder / kThreads * kThreads + below(kThreads),
                               below(kBlocks * kThreads)};
      const unsigned next = choices[below(3)];
      lines_.push_back(fmt::format("setp.eq.u32 %p1, %r1, {}; setp.eq.u32 %p2, %r1, {};", holder, next));
      if (turn != 0) (this->*pass)(turn, holder, next);
      const std::string used = use(next);
      lines_.push_back(fmt::format("mov.u64 %rd3, {}; {}", base(), used));
      holder = next;
    }
    return lines_;
  }

  std::string weakAccess() {
    return oneOf({"@%p2 ld.global.u32 %r4, [%rd3];", "@%p2 ld.global.u32 %r4, [%rd3];",
                  "@%p2 st.global.u32 [%rd3], %r4;", "@%p2 st.global.u32 [%rd3], %r4;",
                  "@%p2 st.global.u32 [%rd3], %r4;", "@%p2 ld.global.nc.u32 %r4, [%rd3];"});
  }

  std::string proxyFence(const char* guard) {
    return fmt::format("@{} fence.proxy.async{};", guard,
                       oneOf({"", "", ".global", ".shared::cta", ".shared::cluster"}));
  }

  /// The word is in global memory, or in the shared memory of block 0. The copy's other end is its own.
  std::string copy(unsigned holder) {
    const bool isShared = space_ == "shared";
    if (below(2) == 0 || (isShared && holder >= kThreads)) {
      if (!isShared) return weakAccess();
      return fmt::format("mov.u32 %r6, data; mapa.shared::cluster.u32 %r6, %r6, 0; @%p2 {}",
                         oneOf({"ld.shared::cluster.u32 %r4, [%r6];", "st.shared::cluster.u32 [%r6], %r4;"}));
    }
    if (below(2) == 0) lines_.push_back(proxyFence("%p2"));
    const unsigned own = 16 * ++loops_;
    const std::string shared = isShared ? "[data]" : fmt::format("[data+{}]", own);
    const std::string global = isShared ? fmt::format("[%rd0+{}]", own) : "[%rd0]";
    if (below(2) == 0) {
      return fmt::format("@%p2 cp.async.bulk.global.shared::cta.bulk_group {}, {}, 16; cp.async.bulk.commit_group; {}",
                         global, shared,
                         oneOf({"cp.async.bulk.wait_group 0;", "cp.async.bulk.wait_group 0;",
                                "cp.async.bulk.wait_group.read 0;", "cp.async.bulk.wait_group 1;"}));
    }
    const std::string barrier = fmt::format("[data+{}]", 1024 + own);
    return fmt::format(
        "@%p2 mbarrier.init.shared.b64 {2}, 1; @%p2 mbarrier.arrive.expect_tx.shared.b64 _, {2}, 16; "
        "@%p2 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes {0}, {1}, 16, {2}; {3}",
        shared, global, barrier,
        below(6) == 0 ? "" : fmt::format("@%p2 mbarrier.try_wait.parity.shared.b64 %p3, {}, 0;", barrier));
  }

  void mayHandOver(unsigned turn, unsigned from, unsigned to) {
    if (below(3) != 0) handOver(turn, from, to);
  }

  void handOverInCluster(unsigned turn, unsigned from, unsigned to) {
    if (below(2) == 0) lines_.push_back(proxyFence("%p1"));
    if (below(4) == 0) return handOver(turn, from, to);
    if (below(3) == 0) {
      return lines_.push_back(
          fmt::format("barrier.cluster.arrive{}; barrier.cluster.wait;", oneOf({"", "", "", ".relaxed"})));
    }
    const auto strength = [&](const char* ordering) {
      return fmt::format(".{}.{}", below(8) == 0 ? "relaxed" : ordering, oneOf({"cta", "cluster", "cluster"}));
    };
    if (below(4) == 0) lines_.push_back(fmt::format("@%p1 fence.acq_rel.{};", oneOf({"cta", "cluster"})));
    lines_.push_back(
        fmt::format("mov.u32 %r6, turns; mapa.shared::cluster.u32 %r6, %r6, {}; "
                    "@%p1 mbarrier.arrive{}.shared::cluster.b64 _, [%r6+{}];",
                    to / kThreads, strength("release"), 8 * turn));
    lines_.push_back(
        pollUntil("%p2",
                  fmt::format("mbarrier.try_wait.parity{}.shared::cta.b64 %p3, [turns+{}], 0; selp.u32 %r5, 1, 0, %p3;",
                              strength("acquire"), 8 * turn),
                  1));
    if (below(4) == 0) lines_.push_back(fmt::format("@%p2 fence.acq_rel.{};", oneOf({"cta", "cluster"})));
  }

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

enum class Setting : uint8_t { Blocks, Cluster, Launches, DependentLaunch };

std::string wrapped(const std::string& body, Setting setting) {
  const char* number = setting >= Setting::Launches
                           ? "mov.u64 %rd9, %gridid; cvt.u32.u64 %r9, %rd9; sub.u32 %r9, %r9, 1;"
                           : "mov.u32 %r9, %ctaid.x;";
  const char* meet = setting == Setting::Cluster ? "barrier.cluster.arrive; barrier.cluster.wait;" : "";
  const char* barriers = setting == Setting::Cluster ? "mov.u32 %r6, turns; mad.lo.u32 %r6, %r0, 8, %r6; "
                                                       "mbarrier.init.shared.b64 [%r6], 1;"
                                                     : "";
  return kernelWith(fmt::format("{} mad.lo.u32 %r1, %r9, 96, %r0; {} {}\n{}\n{}", number, barriers, meet, body, meet),
                    ".shared .align 16 .b8 data[2048]; .shared .align 8 .b8 turns[768];");
}

/// Runs both detectors on one kernel, and returns whether it races.
bool agreedVerdict(const std::vector<std::string>& lines, unsigned seed, Setting setting) {
  const std::string body = fmt::format("{}", fmt::join(lines, "\n"));
  analysis::Collector collector;
  analysis::OperationOrder order;
  analysis::StreamRaceDetector streams(collector, order, {});
  analysis::RaceDetector detector(collector, {.ignoreIrrelevantWrites = false, .streams = &streams});
  ReferenceModel reference;
  TestDevice device({.tools = {&order, &streams, &detector, &reference}, .seed = seed % 4});
  TestLaunch launch{.grid = {setting >= Setting::Launches ? 1 : kBlocks},
                    .block = {kThreads},
                    .arguments = {device.allocate(4096), device.allocate(512)},
                    .cluster = {setting == Setting::Cluster ? kBlocks : 1}};
  if (setting == Setting::Launches) launch.second = TestLaunch::Second::Unordered;
  if (setting == Setting::DependentLaunch) launch.second = TestLaunch::Second::Dependent;
  const emulator::FaultKind fault = device.run(wrapped(body, setting), launch);
  std::set<std::string> found;
  bool warnsOfProxy = false;
  for (const analysis::Finding& finding : collector.report().findings) {
    if (finding.severity == analysis::Severity::Error) found.insert(finding.kind);
    warnsOfProxy |= finding.severity == analysis::Severity::Warning && finding.hint.find("proxy") != std::string::npos;
  }
  INFO("seed " << seed << '\n' << body);
  REQUIRE(fault == emulator::FaultKind::None);
  // Among accesses that race within a launch, one stands for all against another launch.
  if (found.contains("global-race") && reference.races().contains("stream-race")) found.insert("stream-race");
  CHECK(found == reference.races());
  if (found.empty()) CHECK(warnsOfProxy == reference.warnsOfProxy());
  CHECK(collector.report().incomplete.empty());
  return !found.empty();
}

void compareOn(unsigned seeds, std::vector<std::string> (Generator::*generate)(), Setting setting = Setting::Blocks) {
  unsigned clean = 0;
  unsigned broken = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const std::vector<std::string> lines = (Generator(seed).*generate)();
    if (agreedVerdict(lines, seed, setting)) continue;
    ++clean;
    for (size_t n = 0; n < lines.size(); ++n) {
      if (lines[n].find("bar.") == std::string::npos && lines[n].find("fence") == std::string::npos &&
          lines[n].find("poll") == std::string::npos)
        continue;
      if (lines[n].starts_with("/* needed */")) continue;  // Without it the kernel would never end.
      std::vector<std::string> fewer = lines;
      fewer[n].clear();
      broken += agreedVerdict(fewer, seed, setting) ? 1 : 0;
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

TEST_CASE("the detector agrees with the model on proxies and mbarrier scopes") {
  compareOn(600, &Generator::relayOfCopies, Setting::Cluster);
}

TEST_CASE("the detector agrees with the model on volatile accesses") { compareOn(300, &Generator::relayOfVolatiles); }

TEST_CASE("the detector agrees with the model on flags between launches") {
  compareOn(400, &Generator::relayOfLaunches, Setting::Launches);
}

TEST_CASE("the detector agrees with the model on dependent launches") {
  compareOn(300, &Generator::dependents, Setting::DependentLaunch);
}

}  // namespace
}  // namespace cudaemu::tests
