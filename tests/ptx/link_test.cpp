#include "ptx/passes/link.h"

#include "ptx/ir/error.h"
#include "ptx/ir/printer.h"
#include "ptx/parser/parser.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

ptx::Module linked(const std::vector<std::string>& texts) {
  std::vector<ptx::Module> modules;
  modules.reserve(texts.size());
  for (const std::string& text : texts)
    modules.push_back(ptx::parse(".version 9.0 .target sm_90 .address_size 64 " + text));
  return ptx::link(std::move(modules));
}

}  // namespace

TEST_CASE("linking joins external names and keeps private ones apart") {
  const ptx::Module module = linked({
      kernelWith(R"(call (%r1), get, (); ld.global.u32 %r2, [own]; ld.global.u32 %r3, [chosen];
                    add.u32 %r1, %r1, %r2; add.u32 %r1, %r1, %r3; st.u32 [%rd2], %r1;)",
                 ".global .u32 own = 1; .weak .global .u32 chosen = 500; .extern .func (.reg .b32 r) get();"),
      R"(.visible .global .u32 chosen = 300; .global .u32 own = 20; .global .u64 pointer = own;
         .visible .func (.reg .b32 r) get() { .reg .b64 p; ld.global.u64 p, [pointer]; ld.global.u32 r, [p]; })",
  });
  TestDevice device;
  const uint64_t out = device.allocate(4);
  REQUIRE(device.run(ptx::print(module), {.block = {1}, .arguments = {out}}) == emulator::FaultKind::None);
  CHECK(device.view<uint32_t>(out)[0] == 321);
}

TEST_CASE("linking keeps each module's source files") {
  const ptx::Module module =
      linked({R"(.file 1 "a.cu" .entry a() { .loc 1 3 0 ret; })", R"(.file 1 "b.cu" .entry b() { .loc 1 4 0 ret; })"});
  CHECK(module.files.at(module.findFunction("a")->locations[0].file) == "a.cu");
  CHECK(module.files.at(module.findFunction("b")->locations[0].file) == "b.cu");
}

TEST_CASE("linking refuses two definitions of one name") {
  CHECK_THROWS_AS(linked({".visible .global .u32 x;", ".visible .global .u32 x;"}), ptx::Error);
}

}  // namespace cudaemu::tests
