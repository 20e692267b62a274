// Every engine and SIMD build must give the bits of the portable interpreter, which has no short cuts.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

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
  CHECK(share([](const Coverage& launch) { return launch.fallbacks.contains("`call` is always interpreted"); }) > 5);
}

TEST_CASE("the JIT says what ran compiled, and why the rest did not") {
  JitDevice device;
  const auto coverageOf = [&](const std::string& body) {
    const uint64_t words = device.allocate(256);
    device.run(tests::kernelWith(body, ".func f() { ret; }"), {{3}, {64}, {words, words}});
    return device.launches.back();
  };
  const Coverage whole = coverageOf("st.global.u32 [%rd2], 1; bar.sync 0; st.global.u32 [%rd2], 2;");
  CHECK((whole.regionsRun == 12 && whole.warpsFinished == 6 && whole.fallbacks.empty()));
  CHECK_THAT(device.ir, ContainsSubstring("define i32 @region1("));

  const Coverage calling = coverageOf("call f;");
  CHECK((calling.regionsRun == 6 && calling.warpsFinished == 0));
  CHECK(calling.fallbacks == Fallbacks{{"`call` is always interpreted", 6}});
  CHECK(coverageOf("st.global.u32 [%rd2+4], 1;").fallbacks == Fallbacks{{"`st.global.u32` met a rare case", 3}});

  std::string longBody;
  for (int n = 0; n < 6000; ++n) longBody += "add.u32 %r0, %r0, %r0;";
  CHECK(toText(coverageOf(longBody)) ==
        "test: 0 regions ran compiled, and 0 warps ended there\n  1 x the code is too long to compile\n");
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
      if (kernel.ptx.find("nanosleep") == std::string::npos) resultsOf(device, kernel);
    }
    device.tools.clear();
    return collector.report().measurements;
  };
  const analysis::Measurements interpreted = profileOn(TestDevice());
  CHECK(interpreted.profile.begin()->second.total().divergentBranches != 0);
  CHECK(profileOn(JitDevice()) == interpreted);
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
