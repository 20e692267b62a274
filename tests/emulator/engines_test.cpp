// Every engine and SIMD build must give the bits of the portable interpreter, which has no short cuts.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "analysis/checks/init/init_checker.h"
#include "analysis/profile/profiler.h"
#include "emulator/execution/instruction_set.h"
#include "emulator/jit/jit.h"
#include "tests/emulator/random_kernel.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

using namespace cudaemu;
using emulator::FaultKind;
using tests::RandomKernel;
using tests::TestDevice;

namespace {

std::vector<uint32_t> resultsOf(TestDevice& device, const RandomKernel& kernel) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<uint32_t> input(RandomKernel::kInputWords);
  for (uint32_t& word : input) word = random() >> random() % 32;
  const uint64_t output =
      device.allocate(4 * RandomKernel::kOutputWords * kernel.grid.volume() * kernel.block.volume());
  REQUIRE(device.run(kernel.ptx, {kernel.grid, kernel.block, {output, device.upload(input)}}) == FaultKind::None);
  return device.download<uint32_t>(output);
}

/// CUDAEMU_RANDOM_KERNELS=N makes a longer run.
void compareWithPlainest(TestDevice& device, uint64_t count) {
  if (const char* wanted = std::getenv("CUDAEMU_RANDOM_KERNELS")) count = std::stoull(wanted);
  TestDevice plainest({.simd = emulator::findInstructionSet("portable") != nullptr ? "portable" : "auto"});
  for (uint64_t seed = 0; seed < count; ++seed) {
    const RandomKernel kernel(seed);
    const auto wanted = resultsOf(plainest, kernel);
    const auto got = resultsOf(device, kernel);
    const auto differs =
        static_cast<size_t>(std::mismatch(wanted.begin(), wanted.end(), got.begin()).first - wanted.begin());
    INFO("seed " << seed << ", block " << kernel.block.x << 'x' << kernel.block.y << 'x' << kernel.block.z
                 << ", thread " << differs / RandomKernel::kOutputWords << ", word "
                 << differs % RandomKernel::kOutputWords << '\n'
                 << kernel.ptx);
    REQUIRE(differs == wanted.size());
  }
}

}  // namespace

TEST_CASE("the SIMD builds agree on random kernels") {
  for (const char* simd : {"avx2", "avx512"}) {
    if (emulator::findInstructionSet(simd) == nullptr) continue;
    TestDevice device({.simd = simd, .workers = 2, .seed = 7});
    compareWithPlainest(device, 300);
  }
}

#ifdef CUDAEMU_JIT_MODULE

namespace {

using emulator::jit::Coverage;
using Fallbacks = decltype(Coverage::fallbacks);

constexpr const char* kFunctions = R"(
  .func wait() { bar.sync 0; ret; }
  .func down(.reg .b32 n) { .reg .pred p; setp.eq.u32 p, n, 0; @p ret; sub.u32 n, n, 1; call down, (n); ret; })";

struct JitDevice : TestDevice {
  explicit JitDevice(bool mayUseAvx512 = true, const char* module = CUDAEMU_JIT_MODULE)
      : engine(
            emulator::jit::makeEngine({module, true, mayUseAvx512, [this](const std::string& why) { failures += why; },
                                       [this](const Coverage& coverage) { launches.push_back(coverage); },
                                       [this](const std::string& text) { ir += text; }})) {
    machine.engine = engine.get();
  }

  std::string failures;
  std::vector<Coverage> launches;
  std::string ir;
  std::unique_ptr<emulator::Engine> engine;
};

}  // namespace

TEST_CASE("the JIT agrees with the interpreter on random kernels") {
  const bool mayUseAvx512 = GENERATE(false, true);
  if (mayUseAvx512 && emulator::findInstructionSet("avx512") == nullptr) return;
  JitDevice device(mayUseAvx512);
  compareWithPlainest(device, 100);
  CHECK(device.failures == "");
  // Agreement means little unless the code was compiled, and went back to the interpreter now and then.
  CHECK(std::ranges::count(device.launches, 0U, &Coverage::regionsRun) == 0);
  const auto share = [&](auto has) {
    return 100 * std::ranges::count_if(device.launches, has) / std::ssize(device.launches);
  };
  CHECK(share([](const Coverage& launch) { return launch.fallbacks.empty(); }) > 20);
  CHECK(share([](const Coverage& launch) { return launch.isByThread; }) > 10);
  for (const char* reason : {"`nanosleep.u32` is always interpreted", "`call.uni` did not return in compiled code"})
    CHECK(share([&](const Coverage& launch) { return launch.fallbacks.contains(reason); }) > 0);
}

TEST_CASE("the JIT says what ran compiled, and why the rest did not") {
  JitDevice device;
  const auto coverageOf = [&](const std::string& body) {
    const uint64_t words = device.allocate(256);
    device.run(tests::kernelWith(body, kFunctions), {{3}, {64}, {words, words}});
    return device.launches.back();
  };
  const Coverage whole = coverageOf("st.global.u32 [%rd2], 1; bar.sync 0; st.global.u32 [%rd2], 2;");
  CHECK((whole.regionsRun == 12 && whole.warpsFinished == 6 && whole.fallbacks.empty()));
  CHECK_THAT(device.ir, ContainsSubstring("define i32 @region1("));

  // An inlined call is part of its caller's region. Any other runs one of its own.
  for (const auto& [body, regions] : {std::pair("call wait;", 12U),
                                      {"call down, (2);", 24U},
                                      {"mov.u64 %rd3, down; list: .calltargets down; call %rd3, (0), list;", 12U}}) {
    const Coverage calling = coverageOf(body);
    CHECK((calling.regionsRun == regions && calling.warpsFinished == 6 && calling.fallbacks.empty()));
  }
  CHECK(coverageOf("call down, (100);").fallbacks.contains("`call` did not return in compiled code"));
  CHECK(coverageOf("st.global.u32 [%rd2+4], 1;").fallbacks == Fallbacks{{"`st.global.u32` met a rare case", 3}});

  std::string longBody;
  for (int n = 0; n < 6000; ++n) longBody += "add.u32 %r0, %r0, %r0;";
  CHECK(toText(coverageOf(longBody)) == "test: 6 regions ran compiled, and 6 warps ended there\n");
}

TEST_CASE("the JIT and the interpreter give one profile") {
  const auto profileOn = [](TestDevice&& device) {
    analysis::Collector collector;
    const std::atomic<bool> isOn = true;
    const auto profiler = analysis::makeProfiler({.countsLines = true}, isOn, collector);
    device.tools.push_back(profiler.get());
    for (uint64_t seed = 0; seed < 32; ++seed) {
      // Lanes yield in a loop that could be waiting. The engines do so at different times, and the lanes then regroup.
      const RandomKernel kernel(seed);
      if (kernel.ptx.find("nanosleep") == std::string::npos && kernel.ptx.find("atom") == std::string::npos)
        resultsOf(device, kernel);
    }
    device.tools.clear();
    return collector.report().measurements;
  };
  const analysis::Measurements interpreted = profileOn(TestDevice());
  CHECK(interpreted.profile.begin()->second.total().divergentBranches != 0);
  CHECK(profileOn(JitDevice()) == interpreted);
}

TEST_CASE("the JIT agrees on random kernels whose definedness is tracked") {
  struct Checker : analysis::InitChecker {
    using InitChecker::InitChecker;
    void onAllocate(emulator::Allocation& /*allocation*/) override {}  // Global memory counts as written.
  };
  analysis::Collector collector;
  Checker checker(collector, {});
  JitDevice device;
  device.tools.push_back(&checker);
  compareWithPlainest(device, 16);
  CHECK(collector.report().findings.empty());
  CHECK(std::ranges::count(device.launches, 0U, &Coverage::warpsFinished) < std::ssize(device.launches) * 3 / 4);
}

TEST_CASE("compiled code finds unwritten local bytes, and names the calls that lead to their use") {
  // Each thread writes the byte or word at %r1 of its array, and a callee then reads the one at %r2.
  const auto [written, read, type, isWrong] =
      GENERATE(table<std::string, std::string, std::string, bool>({{"8", "8", "u32", false},
                                                                   {"8", "12", "u32", true},
                                                                   {"%r3", "%r3", "u32", false},
                                                                   {"%r3", "0", "u32", true},
                                                                   {"0", "%r3", "u32", true},
                                                                   {"9", "9", "u8", false},
                                                                   {"9", "10", "u8", true},
                                                                   {"%r0", "%r0", "u8", false},
                                                                   {"%r0", "%r4", "u8", true}}));
  const bool recurses = GENERATE(false, true);
  const std::string functions = fmt::format(R"(
    .func use(.reg .b64 p) {{ .reg .b32 x; .reg .pred q; ld.{} x, [p]; setp.eq.u32 q, x, 77; @!q bra fine; trap; fine: {} ret; }}
    .func pass(.reg .b64 p) {{ call use, (p); ret; }})",
                                            type, recurses ? "setp.eq.u64 q, p, 0; @!q ret; call use, (p);" : "");
  const std::string body = fmt::format(R"(.local .align 4 .b8 own[128]; shl.b32 %r3, %r0, 2; xor.b32 %r4, %r0, 1;
    mov.u32 %r1, {}; mov.u32 %r2, {}; mov.u64 %rd3, own; cvta.local.u64 %rd3, %rd3;
    mad.wide.u32 %rd4, %r1, 1, %rd3; st.{} [%rd4], %r0; mad.wide.u32 %rd5, %r2, 1, %rd3; call pass, (%rd5);)",
                                       written, read, type);
  const auto findingsOn = [&](TestDevice& device) {
    analysis::Collector collector;
    analysis::InitChecker checker(collector, {});
    device.tools.push_back(&checker);
    CHECK(device.run(tests::kernelWith(body, functions), {}) == FaultKind::None);
    device.tools.clear();
    return collector.report().findings;
  };
  TestDevice plain;
  JitDevice device;
  const auto findings = findingsOn(device);
  REQUIRE(findings.size() == (isWrong ? 1 : 0));
  CHECK(findings == findingsOn(plain));
  CHECK((isWrong ? findings[0].sites[0].stack.size() == 3 : device.launches.at(0).warpsFinished == 1));
}

TEST_CASE("tools get the call path of a compiled access") {
  const std::string functions = R"(
    .func put(.reg .b64 p) { st.global.u32 [p], 1; ret; }
    .func down(.reg .b64 p, .reg .b32 n) {
      .reg .pred q; setp.ne.u32 q, n, 0; @q bra on; call put, (p); ret; on: sub.u32 n, n, 1; call down, (p, n); ret; })";
  struct Paths : emulator::Tool {
    struct Observer : emulator::LaunchObserver, emulator::BlockObserver {
      explicit Observer(std::vector<std::vector<uint32_t>>& found) : paths(found) {}
      std::unique_ptr<BlockObserver> observeBlocks() override { return std::make_unique<Observer>(paths); }
      void onAccesses(const emulator::BlockView&, std::span<const emulator::Access> log, bool) override {
        for (const emulator::Access& access : log) {
          std::vector<uint32_t>& sites = paths.emplace_back(1, access.site->id);
          for (const emulator::CallPath* path = access.path; path != nullptr; path = path->caller)
            sites.push_back(path->call->id);
        }
      }
      using BlockObserver::onEnd, BlockObserver::onStart, LaunchObserver::onEnd, LaunchObserver::onStart;
      std::vector<std::vector<uint32_t>>& paths;
    };
    std::unique_ptr<emulator::LaunchObserver> observe(const emulator::Launch&) override {
      return std::make_unique<Observer>(paths);
    }
    emulator::Subscription subscribe(const emulator::Kernel&, const emulator::Site&) override {
      return {.accesses = {emulator::Subscription::Delivery::Logged}};
    }
    std::vector<std::vector<uint32_t>> paths;
  };
  const auto pathsOn = [&](TestDevice& device) {
    Paths tool;
    const uint64_t words = device.allocate(128);
    device.tools.push_back(&tool);
    device.run(tests::kernelWith("call put, (%rd2); call down, (%rd2, 1);", functions), {.arguments = {words}});
    device.tools.clear();
    return tool.paths;
  };
  TestDevice plain;
  JitDevice device;
  const auto paths = pathsOn(device);
  CHECK(device.launches.at(0).warpsFinished == 1);
  CHECK((paths.size() == 2 && paths[0].size() == 2 && paths[1].size() == 4));
  CHECK(paths == pathsOn(plain));
}

TEST_CASE("compiled calls overflow the stack where interpreted ones do") {
  const std::string functions = R"(.func deep(.reg .b32 n) {
    .reg .pred p; .local .b32 own[64]; st.local.b32 [own], n; setp.eq.u32 p, n, 0; @p ret; sub.u32 n, n, 1;
    call deep, (n); ret; })";
  // A call takes 272 bytes. The limit is 1,024, and 288 more for the two functions without recursion.
  const auto [depth, fault] = GENERATE(table<int, FaultKind>({{3, FaultKind::None}, {4, FaultKind::StackOverflow}}));
  JitDevice device;
  CHECK(device.run(tests::kernelWith(fmt::format("call deep, ({});", depth), functions), {}) == fault);
  CHECK(device.launches.at(0).fallbacks.empty());
}

TEST_CASE("the lanes of a compiled atomic take their turns in order") {
  const std::string address = GENERATE("[%rd1]", "[%rd3]", "[cell]");
  const std::string body = fmt::format(R"(min.u32 %r1, %r0, 0; mad.wide.u32 %rd3, %r1, 4, %rd1; st.shared.u32 [cell], 0;
    atom{}.add.u32 %r2, {}, %r0; st.global.u32 [%rd2], %r2;)",
                                       address == "[cell]" ? ".shared" : ".global", address);
  JitDevice device;
  const uint64_t words = device.allocate(128);
  device.run(tests::kernelWith(body, ".shared .u32 cell;"), {.arguments = {words, device.allocate(4)}});
  for (uint32_t lane = 1; lane < 32; ++lane) CHECK(device.view<uint32_t>(words)[lane] == lane * (lane - 1) / 2);
  CHECK(device.launches.at(0).warpsFinished == 1);
}

TEST_CASE("a bad access in compiled code is the interpreter's fault") {
  const auto [body, fault] = GENERATE(table<std::string, FaultKind>({
      {"st.global.u32 [%rd2+2], 1;", FaultKind::Misaligned},
      {"st.global.u32 [%rd1], 1;", FaultKind::InvalidAddress},
      {"st.global.u32 [%rd2+64], 1;", FaultKind::None},
  }));
  JitDevice device;
  const uint64_t words = device.allocate(128);
  const uint64_t neighbour = device.allocate(128);
  CHECK(device.run(tests::kernelWith(body), {.arguments = {words, 0}}) == fault);
  CHECK(device.view<uint32_t>(words)[16] == (fault == FaultKind::None ? 1 : 0));
  CHECK(device.launches.at(0).fallbacks == Fallbacks{{"`st.global.u32` met a rare case", 1}});
  CHECK(device.download<uint32_t>(neighbour) == std::vector<uint32_t>(32));
}

TEST_CASE("a compiled gather takes just the indices that are valid") {
  // One lane's index is `index`, in an array of 30 elements. The address is made in 32 bits or in 64.
  const auto [index, isValid] = GENERATE(table<int64_t, bool>({{-3, false}, {-2, true}, {27, true}, {28, false}}));
  const int size = GENERATE(4, 12);
  const std::string product =
      GENERATE("mul.wide.s32 %rd3, %r1", "cvt.s64.s32 %rd3, %r1; xor.b64 %rd3, %rd3, %rd9; mul.lo.s64 %rd3, %rd3");
  const std::string body =
      fmt::format(R"(cvta.to.global.u64 %rd4, %rd1; shr.u64 %rd9, %rd1, 63; setp.eq.u32 %p1, %r0, 9;
    selp.b32 %r1, {}, 0, %p1; {}, {}; add.s64 %rd5, %rd4, %rd3; ld.global.u32 %r2, [%rd5+{}]; st.global.u32 [%rd2], %r2;)",
                  index, product, size, 3 * size - 4);
  JitDevice device;
  std::vector<uint32_t> input(static_cast<size_t>(30 * size / 4));
  std::iota(input.begin(), input.end(), 1);
  const uint64_t words = device.allocate(128);
  device.run(tests::kernelWith(body), {.arguments = {words, device.upload(input)}});
  CHECK(device.launches.at(0).fallbacks.empty() == isValid);
  CHECK(device.view<uint32_t>(words)[9] == (isValid ? (index + 3) * size / 4 : 0));
}

TEST_CASE("an access that no lane makes may have any address") {
  JitDevice device;
  const uint64_t words = device.allocate(128);
  const std::string body = R"(setp.ne.u64 %p1, %rd1, 0; mov.u32 %r1, 7; mad.wide.u32 %rd3, %r0, 4, %rd1;
    @%p1 ld.global.u32 %r1, [%rd3]; @%p1 st.global.u32 [%rd3], 1; st.global.u32 [%rd2], %r1;)";
  CHECK(device.run(tests::kernelWith(body), {.arguments = {words, 0}}) == FaultKind::None);
  CHECK(device.download<uint32_t>(words) == std::vector<uint32_t>(32, 7));
  CHECK(device.launches.at(0).warpsFinished == 1);
}

TEST_CASE("the interpreter runs a kernel that cannot be compiled") {
  JitDevice device(true, "/no/such/jit.so");
  compareWithPlainest(device, 2);
  CHECK_THAT(device.failures, ContainsSubstring("/no/such/jit.so"));
  CHECK(device.launches.at(0).regionsRun == 0);
}

TEST_CASE("a loop around barriers lets a later block start, and heeds the time limit") {
  const std::string kernel = tests::kernelWith(
      "mov.u32 %r1, %ctaid.x; setp.eq.u32 %p1, %r1, 1; @%p1 st.volatile.global.u32 [%rd0], 1; @%p1 exit;"
      "again: ld.volatile.global.u32 %r2, [%rd1]; st.shared.u32 [seen], %r2; bar.sync 0;"
      "ld.shared.u32 %r2, [seen]; bar.sync 0; setp.eq.u32 %p2, %r2, 0; @%p2 bra again;",
      ".shared .u32 seen;");
  JitDevice device;
  const uint64_t flag = device.allocate(4);
  device.machine.timeoutSeconds = 60;
  CHECK(device.run(kernel, {{2}, {128}, {flag, flag}}) == FaultKind::None);
  device.machine.timeoutSeconds = 0.05;
  CHECK(device.run(kernel, {{2}, {128}, {flag, device.allocate(4)}}) == FaultKind::Timeout);
}

TEST_CASE("a damaged or unwritable cache costs only a compilation") {
  namespace fs = std::filesystem;
  std::string folder = fs::temp_directory_path() / "cudaemu-test-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  const auto entries = [&] {
    std::vector<fs::path> found;
    for (const auto& entry : fs::directory_iterator(folder + "/cudaemu")) {
      if (entry.path().filename().string().starts_with("llvmcache-")) found.push_back(entry);
    }
    return found;
  };
  JitDevice device;
  compareWithPlainest(device, 1);
  const fs::path entry = entries().at(0);
  const auto size = fs::file_size(entry);
  std::ofstream(entry, std::ios::in).seekp(200) << std::string(200, 'x');
  fs::resize_file(entry, size - 1);
  compareWithPlainest(device, 1);
  CHECK(fs::file_size(entry) == size);

  setenv("XDG_CACHE_HOME", entry.c_str(), 1);  // Not a folder.
  compareWithPlainest(device, 1);
  CHECK(device.failures == "");
  fs::remove_all(folder);
}

#endif
