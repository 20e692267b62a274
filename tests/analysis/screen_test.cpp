// The screen must change nothing but time: it passes no launch that the reference model calls racy, and findings,
// footprints and memory are those of the exact check alone.

#include <fmt/format.h>

#include <random>

#include "analysis/checks/init/init_checker.h"
#include "analysis/checks/memory/memory_checker.h"
#include "analysis/checks/races/race_detector.h"
#include "analysis/checks/streams/stream_race_detector.h"
#include "analysis/checks/streams/uses.h"
#include "emulator/jit/jit.h"
#include "emulator/scheduling/transfers.h"
#include "tests/analysis/reference_model.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

constexpr unsigned kBlocks = 5;
constexpr unsigned kThreads = 96;
constexpr uint64_t kBytes = 80 << 10;
constexpr const char* kDeclarations =
    ".shared .align 16 .b8 data[8192]; .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 "
    "list);";

/// Each place in memory has a *home* pattern that gives its threads bytes of their own. Most accesses keep to it.
class Generator {
 public:
  Generator(unsigned seed, bool isSolitary)
      : random_(seed), isSolitary_(isSolitary), bits_(oneOf({8U, 16U, 32U, 32U, 32U, 64U})) {}

  std::string kernel() {
    const std::array homes{ownIndex(), ownIndex(), ownIndex()};
    const bool clearsShared = !isSolitary_ && below(4) != 0;
    text_ =
        "mov.u32 %r9, %ctaid.x; mad.lo.u32 %r1, %r9, 96, %r0; mov.u32 %r4, 0; mov.u64 %rd4, 0; mov.u64 %rd5, data;\n";
    for (unsigned n = 0; clearsShared && n < 5; ++n)
      text_ += fmt::format("mad.wide.u32 %rd3, %r0, 16, %rd5; st.shared.v4.u32 [%rd3+{}], {{0, 0, 0, 0}};\n", n * 1536);
    if (clearsShared) text_ += "bar.sync 0;\n";
    for (unsigned steps = 1 + below(4); steps != 0; --steps) {
      const unsigned place = below(isSolitary_ ? 2 : 3);
      step(place, below(5) == 0 ? otherIndex() : homes[place]);
      if (!isSolitary_) text_ += oneOf({"bar.sync 0;", "bar.sync 0;", "bar.warp.sync -1;", "", ""});
    }
    return text_;
  }

 private:
  unsigned below(unsigned count) { return static_cast<unsigned>(random_() % count); }
  template <class T>
  T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<unsigned>(choices.size()))];
  }

  // These set %r2 from a thread's index {0}, the number of threads {1}, and the turn %r8 of a loop.
  std::string ownIndex() {
    return oneOf({"mov.u32 %r2, {0};", "add.u32 %r2, {0}, 5;", "xor.b32 %r2, {0}, 1;", "sub.u32 %r2, 500, {0};",
                  "mad.lo.u32 %r2, {0}, 7, %r8;", "mad.lo.u32 %r2, %r8, {1}, {0};", "xor.b32 %r2, {0}, 16;",
                  "mul.lo.u32 %r2, {0}, 7;", "mul.lo.u32 %r2, {0}, 43; rem.u32 %r2, %r2, {1}; mul.lo.u32 %r2, %r2, 7;",
                  "mul.lo.u32 %r2, {0}, 37; rem.u32 %r2, %r2, {1};",
                  "mul.lo.u32 %r2, {0}, 41; rem.u32 %r2, %r2, {1}; mad.lo.u32 %r2, %r2, 4, %r8;"});
  }
  std::string otherIndex() {
    if (below(2) == 0) return ownIndex();
    return oneOf({"mov.u32 %r2, 5;", "shr.u32 %r2, {0}, 1;", "mov.u32 %r2, %r0;", "add.u32 %r2, {0}, %r8;",
                  "mov.u32 %r2, %r9;", "setp.eq.u32 %p4, {0}, 479; selp.u32 %r2, 0, {0}, %p4;"});
  }

  void step(unsigned place, const std::string& index) {
    const bool isShared = place == 2;
    const unsigned bits = below(12) == 0 ? oneOf({8U, 32U, 64U}) : bits_;
    const unsigned label = ++labels_;
    const char* chosen = oneOf({"setp.lt.u32 %p1, %r0, 96;", "setp.lt.u32 %p1, %r0, 96;", "setp.lt.u32 %p1, %r0, 40;",
                                "and.b32 %r3, %r0, 3; setp.eq.u32 %p1, %r3, 0;", "setp.ne.u32 %p1, %r9, 2;",
                                "mul.lo.u32 %r3, %r1, 2654435761; setp.lt.s32 %p1, %r3, 0;"});
    text_ += fmt::format("{} @!%p1 bra done{}; mov.u32 %r8, 0; turn{}: ", chosen, label, label);
    text_ += fmt::format(fmt::runtime(index), isShared ? "%r0" : "%r1", isShared ? kThreads : kThreads * kBlocks);
    // Some of the elements lie on each side of a page's end.
    text_ += fmt::format(" mad.wide.u32 %rd3, %r2, {}, {}; add.u64 %rd3, %rd3, {}; ", bits / 8,
                         std::array{"%rd0", "%rd1", "%rd5"}[place], isShared ? 0 : 32512);
    text_ += access(isShared ? "shared" : "global", bits);
    text_ += fmt::format(" add.u32 %r8, %r8, 1; setp.lt.u32 %p2, %r8, {}; @%p2 bra turn{}; done{}:\n",
                         oneOf({1U, 1U, 3U}), label, label);
  }

  std::string access(std::string_view space, unsigned bits) {
    const char* value = bits == 64 ? "%rd4" : "%r4";
    const std::string load = fmt::format("ld.{}.u{} {}, [%rd3];", space, bits, value);
    const std::string store = fmt::format(
        "add.u32 %r4, %r4, %r1; mad.wide.u32 %rd4, %r4, 3, %rd4; st.{}.u{} [%rd3], {};", space, bits, value);
    const bool isGlobal = space == "global";
    if (isGlobal && below(4) == 0) return fields(bits);
    switch (below(bits < 32 ? 8 : 12)) {
      case 0:
      case 1: return load;
      case 2:
      case 3: return store;
      case 4: return load + store;
      case 5:  // Only some of the threads that load go on to store.
        ++labels_;
        return fmt::format(
            "{0} mul.lo.u32 %r3, %r1, 40503; rem.u32 %r3, %r3, {3}; setp.ne.u32 %p3, %r3, 0; @%p3 bra kept{2}; {1} "
            "kept{2}:",
            load, store, labels_, oneOf({2U, 5U, 41U}));
      case 6: return fmt::format("st.{}.u{} [%rd3], {};", space, bits, 1 + below(4) / 3);
      case 7:
        return isGlobal ? fmt::format("ld.global.nc.u{} {}, [%rd3];", bits, value)
                        : load + fmt::format("ld.shared.u{} {}, [%rd3+{}];", bits, value, bits / 8);
      case 8:
        if (isGlobal || isSolitary_) return store + load;
        return fmt::format("cp.async.ca.shared.global [%rd3], [%rd1], {}; {}", bits / 8,
                           below(4) == 0 ? "" : "cp.async.wait_all;");
      default:
        return fmt::format("red.relaxed.{}.{}.add.u{} [%rd3], 3;", oneOf({"gpu", "gpu", "gpu", "sys", "cta"}), space,
                           bits);
    }
  }

  /// Some fields of a structure, which compiled code notes together. They fit the patterns whose steps are 4 or 7.
  std::string fields(unsigned bits) {
    const char* value = bits == 64 ? "%rd4" : "%r4";
    std::string text = "add.u32 %r4, %r4, %r1; mad.wide.u32 %rd4, %r4, 3, %rd4;";
    const unsigned count = oneOf({1U, 2U, 4U, 7U, 8U});
    for (unsigned n = 2 + below(4); n != 0; --n) {
      text += fmt::format(fmt::runtime(oneOf({"ld.global.u{0} {1}, [%rd3+{2}];", "st.global.u{0} [%rd3+{2}], {1};"})),
                          bits, value, below(count) * bits / 8);
    }
    return text;
  }

  std::mt19937 random_;
  const bool isSolitary_;  ///< Its threads never meet, so the JIT may run them one at a time.
  const unsigned bits_;
  unsigned labels_ = 0;
  std::string text_;
};

struct Setting {
  bool screens = true;
  bool compiles = false;
  unsigned workers = 1;
  bool allowsEqualStores = false;
  unsigned blocks = kBlocks;
  bool isAwaited = false;  ///< The host waits for each launch.
  bool hasStreams = false;
  TestLaunch::Second second = TestLaunch::Second::None;
};

struct EagerHost : emulator::Tool {
  explicit EagerHost(analysis::OperationOrder& known) : order(known) {}
  void onSubmit(emulator::Operation& operation, std::span<const emulator::OperationPtr> predecessors) override {
    if (operation.serial > 1 && predecessors.empty()) hasConcurrency = true;
    order.foreseeHostWait(operation, [] { return true; });
  }

  analysis::OperationOrder& order;
  std::atomic<bool> hasConcurrency = false;
};

/// A device with the checks on. A kernel's first argument is filled, and its second all but a little.
struct Run : analysis::UseObserver {
  Run(const std::string& body, Setting setting)
      : races(collector,
              {.ignoreIrrelevantWrites = setting.allowsEqualStores,
               .streams = &streams,
               .screens = setting.screens,
               .onTrial = [this](const std::string&, const char* verdict) { verdicts.emplace_back(verdict); }}),
        device({.tools = toolsFor(setting), .workers = setting.workers}) {
#ifdef CUDAEMU_JIT_MODULE
    emulator::jit::Options options{CUDAEMU_JIT_MODULE, true};
    options.onCoverage = [this](const emulator::jit::Coverage& launch) { warpsEndedCompiled = launch.warpsFinished; };
    if (setting.compiles) engine = emulator::jit::makeEngine(options);
    device.machine.engine = engine.get();
#endif
    arrays = {device.allocate(kBytes), device.allocate(kBytes)};
    for (const uint64_t address : arrays) {
      emulator::Allocation& array = *device.memory.holding(address);
      for (uint64_t n = 0; n < kBytes; ++n) array.bytes[n] = std::byte(n * 7 % 251);
      if (address == arrays[1]) std::fill_n(array.bytes + (44 << 10), 4096, std::byte{0});  // Blank, as well as stale.
      array.unwritten -= array.written->fill(0, address == arrays[0] ? kBytes : kBytes / 2, true);
    }
    fault = device.run(
        kernelWith(body, kDeclarations),
        {.grid = {setting.blocks}, .block = {kThreads}, .arguments = {arrays[0], arrays[1]}, .second = setting.second});
    for (const uint64_t address : arrays) {
      const emulator::Allocation& array = *device.memory.holding(address);
      std::ranges::copy(device.download<uint64_t>(address), std::back_inserter(contents));
      for (uint64_t n = 0; n < kBytes; n += 64) contents.push_back(array.written->wordFrom(n));
      contents.push_back(static_cast<uint64_t>(array.unwritten.load()));
    }
  }

  std::vector<emulator::Tool*> toolsFor(Setting setting) {
    if (!setting.isAwaited) return {&memory, &order, &streams, &races, &init};
    host.hasConcurrency = setting.hasStreams;
    inputs = races.splitOffInputs(host.hasConcurrency);
    return {&memory, &order, &host, &streams, &races, inputs.get(), &init};
  }

  void onUses(const analysis::OrderedOperationPtr& /*step*/, std::span<const analysis::Use> uses) override {
    for (const analysis::Use& use : uses) {
      for (uint32_t word = use.patch.begin; word < use.patch.end; ++word) {
        const uint64_t address = use.patch.page * analysis::Patch::kBytes + uint64_t{word} * 64;
        const bool isInFirst = address - arrays[0] < kBytes;
        const uint64_t place = isInFirst ? address - arrays[0] : kBytes + address - arrays[1];
        if (const uint64_t bits = use.patch.bitsAt(word)) footprint[{place, use.patch.touch}] = bits;
      }
    }
  }

  bool hasPassed() const { return !verdicts.empty() && verdicts.back() == "passed"; }
  std::set<std::string> kinds() const {
    std::set<std::string> found;
    for (const analysis::Finding& finding : collector.report().findings) found.insert(finding.kind);
    return found;
  }

  std::array<uint64_t, 2> arrays{};
  std::vector<std::string> verdicts;
  uint64_t warpsEndedCompiled = 0;
  std::map<std::pair<uint64_t, analysis::Touch>, uint64_t> footprint;
  std::vector<uint64_t> contents;  ///< Of each array: its values, and which of its bytes are written.
  emulator::FaultKind fault;
  analysis::Collector collector;
  analysis::MemoryChecker memory{collector, {}};
  analysis::OperationOrder order;
  analysis::StreamRaceDetector streams{collector, order, {.observer = this}};
  analysis::RaceDetector races;
  std::unique_ptr<emulator::Tool> inputs;
  EagerHost host{order};
  analysis::InitChecker init{collector, {}};
  std::unique_ptr<emulator::Engine> engine;
  TestDevice device;
};

/// Catch would take minutes to print the whole of both.
void checkSameContents(const Run& screened, const Run& exact) {
  const auto [ours, theirs] = std::ranges::mismatch(screened.contents, exact.contents);
  if (ours != screened.contents.end())
    FAIL_CHECK("word " << ours - screened.contents.begin() << " is " << *ours << ", not " << *theirs);
}

std::set<std::string> racesByModel(const std::string& body) {
  ReferenceModel reference;
  TestDevice device({.tools = {&reference}});
  device.run(kernelWith(body, kDeclarations),
             {.grid = {kBlocks}, .block = {kThreads}, .arguments = {device.allocate(kBytes), device.allocate(kBytes)}});
  return reference.races();
}

void compareOn(unsigned seeds, Setting setting) {
  unsigned passes = 0;
  unsigned clean = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const std::string body = Generator(seed, seed % 3 == 0).kernel();
    INFO("seed " << seed << '\n' << body);
    const Run screened(body, setting);
    const Run exact(body, {.screens = false, .allowsEqualStores = setting.allowsEqualStores, .second = setting.second});
    REQUIRE(!screened.verdicts.empty());
    if (screened.hasPassed() && !setting.allowsEqualStores) CHECK(screened.kinds() == racesByModel(body));
    CHECK(screened.kinds() == exact.kinds());
    CHECK(screened.footprint ==
          (setting.isAwaited && screened.hasPassed() ? decltype(exact.footprint){} : exact.footprint));
    const bool isRepeatable = setting.workers == 1 && !setting.compiles;
    if (isRepeatable) CHECK(screened.collector.report().findings == exact.collector.report().findings);
    if (isRepeatable || exact.kinds().empty()) checkSameContents(screened, exact);
    clean += exact.kinds().empty() ? 1 : 0;
    passes += screened.hasPassed() && exact.kinds().empty() ? 1 : 0;
  }
  // Agreement means little unless both verdicts are common, and the screen passes most of what is clean.
  CHECK(clean > seeds / 4);
  CHECK(clean < seeds * 7 / 8);
  CHECK(passes > clean * 3 / 4);
}

TEST_CASE("the screen agrees with the model and the exact check") { compareOn(500, {}); }

TEST_CASE("the screen agrees with them among several workers") { compareOn(300, {.workers = 3}); }

TEST_CASE("the screen agrees with the exact check on equal stores") { compareOn(300, {.allowsEqualStores = true}); }

TEST_CASE("the screen agrees with them on launches that the host waits for") {
  compareOn(150, {.isAwaited = true, .hasStreams = GENERATE(false, true), .second = TestLaunch::Second::Ordered});
}

#ifdef CUDAEMU_JIT_MODULE
TEST_CASE("compiled code's notes agree with them too") { compareOn(150, {.compiles = true, .workers = 2}); }

TEST_CASE("compiled code carries unwritten values, and misses no use of one") {
  // %r4 is unwritten in odd threads, and %r5 in all. Only the last block has a thread with %p1.
  const std::string start = R"(mov.u32 %r9, %ctaid.x; mad.lo.u32 %r1, %r9, 96, %r0; mad.wide.u32 %rd3, %r1, 4, %rd0;
      setp.eq.u32 %p1, %r1, 401; and.b32 %r3, %r0, 1; mov.u32 %r2, data; mad.lo.u32 %r2, %r0, 4, %r2;
      setp.eq.u32 %p2, %r3, 0; @%p2 st.shared.u32 [%r2], %r1; ld.shared.u32 %r4, [%r2];
      ld.global.u32 %r5, [%rd1+50000]; ld.global.v2.u32 {%r6, %r7}, [%rd1+40952]; add.u32 %r4, %r4, %r7; bar.sync 0;)";
  const auto [ending, isUsed] = GENERATE(table<const char*, bool>({
      {"@%p2 st.global.u32 [%rd3], %r4;", false},
      {"selp.u32 %r4, %r4, 7, %p2; st.global.u32 [%rd3], %r4;", false},
      {"@!%p2 mov.u32 %r4, 7; st.global.u32 [%rd3], %r4;", false},
      {"@%p1 st.global.u32 [%rd3], %r4;", true},
      {"selp.u32 %r4, %r4, 7, %p1; st.global.u32 [%rd3], %r4;", true},
      {"selp.u32 %r4, 7, %r4, !%p1; st.global.u32 [%rd3], %r4;", true},
      {"@!%p1 mov.u32 %r4, 7; st.global.u32 [%rd3], %r4;", true},
      {"@!%p1 bra end; setp.lt.u32 %p3, %r5, 9; @%p3 st.global.u32 [%rd3], 1; end:", true},
      {"and.b32 %r5, %r5, 4; cvt.u64.u32 %rd4, %r5; add.u64 %rd4, %rd4, %rd1; @%p1 ld.global.u32 %r6, [%rd4];", true},
      {"@%p1 red.global.add.u32 [%rd3], %r5;", true},
      {"setp.ne.u32 %p3, %r9, 4; @%p3 bra end; shfl.sync.bfly.b32 %r4, %r4, 1, 31, -1; "
       "@%p2 st.global.u32 [%rd3], %r4; end:",
       true},
      {"cvt.rn.f64.u32 %rd4, %r4; mul.f64 %rd4, %rd4, %rd4; cvt.rzi.u32.f64 %r4, %rd4; @%p1 st.global.u32 [%rd3], %r4;",
       true},
  }));
  INFO(ending);
  const Run screened(start + ending, {.compiles = true});
  const Run exact(start + ending, {.screens = false});
  CHECK(screened.kinds() == (isUsed ? std::set<std::string>{"uninitialized-read"} : std::set<std::string>{}));
  CHECK(screened.kinds() == exact.kinds());
  checkSameContents(screened, exact);
  CHECK(screened.hasPassed() == !isUsed);
  if (!isUsed) CHECK(screened.warpsEndedCompiled >= (kBlocks - 1) * kThreads / 32);
}
#endif

using Verdicts = std::vector<std::string>;
constexpr const char* kOwnWord =
    "mov.u32 %r9, %ctaid.x; mad.lo.u32 %r1, %r9, 96, %r0; mad.wide.u32 %rd3, %r1, 4, %rd0;";
constexpr const char* kBump = "ld.global.u32 %r4, [%rd3]; add.u32 %r4, %r4, 1; st.global.u32 [%rd3], %r4;";

TEST_CASE("a doubt that a slower method could settle leads to that one") {
  const auto verdictsOn = [](const std::string& body) {
    const Run run(kOwnWord + body, {.allowsEqualStores = true});
    CHECK(run.kinds().empty());
    return run.verdicts;
  };
  const char* inGlobal = "accesses meet in global memory";
  CHECK(verdictsOn(kBump) == Verdicts{"passed"});
  CHECK(verdictsOn(fmt::format("{0} bar.sync 0; xor.b64 %rd3, %rd3, 4; {0}", kBump)) == Verdicts{inGlobal, "passed"});
  CHECK(verdictsOn("st.global.u32 [%rd1], 1;") == Verdicts{inGlobal, inGlobal, "passed"});
  CHECK(verdictsOn("ld.shared.u32 %r4, [data];") == Verdicts{"it loads unwritten shared memory", "passed"});
  CHECK(verdictsOn("st.shared.u32 [data], 1;") == Verdicts{"accesses meet in shared memory", "passed"});
}

TEST_CASE("a block that differs from the others late in its transcript is checked") {
  const auto kindsWith = [](const char* odd) {
    return Run(fmt::format(R"({} mov.u32 %r2, data; mad.lo.u32 %r2, %r0, 4, %r2; mov.u32 %r8, 0;
        again: st.shared.u32 [%r2], %r1; bar.sync 0; add.u32 %r8, %r8, 1; setp.lt.u32 %p1, %r8, 400; @%p1 bra again;
        setp.eq.u32 %p2, %r1, 400; {} st.shared.u32 [%r2], %r4;)",
                           kOwnWord, odd),
               {})
        .kinds();
  };
  CHECK(kindsWith("").empty());
  CHECK(kindsWith("@%p2 ld.shared.u32 %r4, [data];") == std::set<std::string>{"shared-race"});
  CHECK(kindsWith("@%p2 ld.shared.u32 %r4, [data+4000]; @%p2 red.global.add.u32 [%rd3], %r4;") ==
        std::set<std::string>{"uninitialized-read"});
}

TEST_CASE("a kernel whose blocks all differ gives up transcripts") {
  const Run run(R"(mov.u32 %r9, %ctaid.x; mov.u32 %r2, data; mad.lo.u32 %r2, %r9, 4, %r2; mad.lo.u32 %r2, %r0, 4, %r2;
      st.shared.u32 [%r2], %r0;)",
                {.blocks = 200});
  CHECK(run.verdicts == Verdicts{"its blocks use shared memory in too many ways", "passed"});
}

TEST_CASE("a long loop's transcript is kept, though it is longer than all the room") {
  // Each turn makes 3 listed notes of 160 bytes, and one of a barrier.
  const Run run(R"(mul.lo.u32 %r2, %r0, 37; rem.u32 %r2, %r2, 96; mov.u32 %r3, data; mad.lo.u32 %r2, %r2, 4, %r3;
      mov.u32 %r8, 0; again: st.shared.u32 [%r2], %r8; bar.sync 0; add.u32 %r8, %r8, 1; setp.lt.u32 %p1, %r8, 70000;
      @%p1 bra again;)",
                {.blocks = 4});
  CHECK(run.verdicts == Verdicts{"passed"});
}

TEST_CASE("a block that has rested is checked from what it had written, and never rests during a copy") {
  // Each turn fills the first words by `fill`, and all read a neighbour's. Turn 600 of block 4 then does `odd`.
  const auto runWith = [](const char* fill, const char* odd) {
    return Run(fmt::format(R"({} mov.u32 %r5, data; mad.lo.u32 %r2, %r0, 4, %r5; xor.b32 %r3, %r2, 128; mov.u32 %r8, 0;
        min.u32 %r3, %r3, %r2; st.shared.u32 [%r2+1024], %r1;
        again: setp.eq.u32 %p2, %r9, 4; setp.eq.and.u32 %p2, %r8, 600, %p2; {} bar.sync 0; ld.shared.u32 %r4, [%r3]; {}
        bar.sync 0; add.u32 %r8, %r8, 1; setp.lt.u32 %p1, %r8, 1500; @%p1 bra again;)",
                           kOwnWord, fill, odd),
               {});
  };
  using Kinds = std::set<std::string>;
  const char* store = "st.shared.u32 [%r2], %r8;";
  const char* copy = "cp.async.ca.shared.global [%r2], [%rd3], 4; cp.async.wait_all;";
  for (const char* fill : {store, copy}) {
    CHECK(runWith(fill, "@%p2 ld.shared.u32 %r4, [%r3+1024];").verdicts == Verdicts{"passed"});
    CHECK(runWith(fill, "@%p2 st.shared.u32 [%r2], %r4;").kinds() == Kinds{"shared-race"});
    CHECK(runWith(fill, "@%p2 ld.shared.u32 %r4, [%r2+2048]; @%p2 red.global.add.u32 [%rd1], %r4;").kinds() ==
          Kinds{"uninitialized-read"});
  }
  const Run unawaited = runWith(
      "setp.eq.u32 %p3, %r8, 0; @%p3 cp.async.ca.shared.global [%r2+2048], [%rd3], 4; st.shared.u32 [%r2], %r8;",
      "@%p2 ld.shared.u32 %r4, [%r2+2048];");
  CHECK(unawaited.kinds() == Kinds{"shared-race"});
}

TEST_CASE("a launch that fails after its kernel has passed leaves what it would have left with no trial") {
  // The first launch leaves each thread's word odd or even, so that only the second does `late`.
  const char* late = GENERATE("@%p1 st.global.u32 [%rd4+4], %r1;", "@%p1 st.global.u32 [%rd4+-4000], %r1;",
                              "@%p1 ld.global.u32 %r5, [%rd0+4]; @%p1 st.global.u32 [%rd4], %r5;");
  const std::string body = fmt::format(R"({} {} mad.wide.u32 %rd4, %r1, 4, %rd1; st.global.u32 [%rd4], %r4;
      and.b32 %r4, %r4, 1; mul.lo.u32 %r3, %r1, 28; rem.u32 %r3, %r3, 251; and.b32 %r3, %r3, 1;
      setp.eq.u32 %p1, %r4, %r3; setp.eq.and.u32 %p1, %r1, 400, %p1; {})",
                                       kOwnWord, kBump, late);
  const Run screened(body, {.allowsEqualStores = true, .second = TestLaunch::Second::Ordered});
  const Run exact(body, {.screens = false, .allowsEqualStores = true, .second = TestLaunch::Second::Ordered});
  CHECK(screened.verdicts.front() == "passed");
  CHECK(!screened.kinds().empty());
  checkSameContents(screened, exact);
  // A neighbour's store may find the trial's value in place, and is then not shown.
  const auto withoutNeighbours = [](const Run& run) {
    std::vector<analysis::Finding> findings = run.collector.report().findings;
    for (analysis::Finding& finding : findings) {
      for (analysis::FindingSite& site : finding.sites) site.touched.resize(std::min<size_t>(site.touched.size(), 1));
    }
    return findings;
  };
  CHECK(withoutNeighbours(screened) == withoutNeighbours(exact));
}

TEST_CASE("atomics that leave no notes are undone, and still meet weak accesses") {
  const bool compiles = GENERATE(false, true);
  const auto [ending, kind] = GENERATE(table<const char*, const char*>({
      {"", nullptr},
      {"@%p1 st.global.u32 [%rd0+-4], 1;", "out-of-bounds"},
      {"@%p1 ld.global.u32 %r4, [%rd1+8]; @%p1 st.global.u32 [%rd3], %r4;", "global-race"},
      {"@%p1 red.global.add.u64 [%rd1+8], 1;", "global-race"},
  }));
  const std::string body = fmt::format(R"({} mov.u32 %r8, 0; again: mad.lo.u32 %r2, %r1, 37, %r8; rem.u32 %r2, %r2, 999;
      mad.wide.u32 %rd4, %r2, 4, %rd1; red.global.add.u32 [%rd4], 3; add.u32 %r8, %r8, 1; setp.lt.u32 %p2, %r8, 9;
      @%p2 bra again; setp.eq.u32 %p1, %r1, 400; {})",
                                       kOwnWord, ending);
  INFO(ending);
  const Run screened(body, {.compiles = compiles, .isAwaited = true});
  CHECK(screened.kinds() == (kind == nullptr ? std::set<std::string>{} : std::set<std::string>{kind}));
  CHECK(screened.hasPassed() == (kind == nullptr));
  checkSameContents(screened, Run(body, {.screens = false}));
}

TEST_CASE("a pointer that leads from one allocation to another upsets no premise") {
  const bool compiles = GENERATE(false, true);
  // %rd4 is the thread's word in the second array, and so is %rd5, though it seems to come from the first.
  const std::string start = kOwnWord + std::string(R"(mad.wide.u32 %rd4, %r1, 4, %rd1; sub.s64 %rd6, %rd1, %rd0;
      shr.s64 %rd7, %rd6, 2; shl.b64 %rd8, %rd7, 2; add.s64 %rd5, %rd3, %rd8; setp.eq.u32 %p1, %r1, 400;)");
  const std::string bump = start + "ld.global.u32 %r4, [%rd5]; add.u32 %r4, %r4, 1; st.global.u32 [%rd4], %r4;";
  const Run twice(bump, {.compiles = compiles, .second = TestLaunch::Second::Ordered});
  CHECK(twice.verdicts == Verdicts{"passed", "a pointer may have led out of its allocation", "passed"});
  checkSameContents(twice, Run(bump, {.screens = false, .second = TestLaunch::Second::Ordered}));

  const char* race = GENERATE("st.global.u32 [%rd4], %r1; @%p1 ld.global.u32 %r4, [%rd5+-400];",
                              "red.global.add.u32 [%rd4], 1; @%p1 st.global.u32 [%rd5+-400], %r1;");
  INFO(race);
  CHECK(Run(start + race, {.compiles = compiles, .isAwaited = true, .hasStreams = true}).kinds() ==
        std::set<std::string>{"global-race"});
  CHECK(!Run(start + "ld.global.u32 %r4, [%rd4]; @%p1 st.global.u32 [%rd5+-400], %r4;",
             {.compiles = compiles, .isAwaited = true, .hasStreams = true})
             .hasPassed());
}

TEST_CASE("work that comes beside a launch with no footprint makes the run incomplete") {
  const std::string body = kOwnWord + std::string(kBump);
  CHECK(Run(body, {.isAwaited = true, .second = TestLaunch::Second::Ordered}).collector.report().incomplete.empty());
  CHECK(Run(body, {.isAwaited = true, .second = TestLaunch::Second::Late}).collector.report().incomplete.size() == 1);
}

TEST_CASE("what a transcript cannot hold is still checked") {
  CHECK(Run(R"(barrier.cluster.arrive; barrier.cluster.wait; mov.u32 %r2, data; mad.lo.u32 %r2, %r0, 4, %r2;
      st.shared.u32 [%r2], %r0; xor.b32 %r2, %r2, 128; st.shared.u32 [%r2], %r0;)",
            {})
            .kinds() == std::set<std::string>{"shared-race"});
  CHECK(Run(R"(mov.u64 %rd3, data; cvta.shared.u64 %rd3, %rd3; { .param .b64 a; .param .b64 b; .param .b32 r;
      st.param.b64 [a], %rd3; st.param.b64 [b], 0; call (r), vprintf, (a, b); })",
            {})
            .kinds() == std::set<std::string>{"uninitialized-read"});
}

TEST_CASE("a launch that faults late leaves what it would have left with no trial") {
  const char* ending =
      GENERATE("@%p1 trap;", "@%p1 st.global.u32 [%rd0+-4], 1;", "@%p1 st.global.u32 [%rd3+60000], %r1;");
  const std::string body =
      fmt::format("{} {} st.global.u8 [%rd1+50000], 1; setp.eq.u32 %p1, %r1, 400; {}", kOwnWord, kBump, ending);
  const Run screened(body, {});
  const Run exact(body, {.screens = false});
  CHECK(!screened.hasPassed());
  CHECK(screened.fault == exact.fault);
  checkSameContents(screened, exact);
  CHECK(screened.collector.report().findings == exact.collector.report().findings);
}

}  // namespace
}  // namespace cudaemu::tests
