// The debugger's two readers of untrusted input. tests/launcher/test_debug.py covers its commands.

#include <random>

#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/expressions/value.h"
#include "analysis/debugger/symbols/symbols.h"
#include "ptx/parser/parser.h"
#include "tests/support/catch.h"

namespace cudaemu::analysis::debugger {
namespace {

std::string valueOf(const std::string& text) {
  Types types;
  Context context(types);
  try {
    return toText(evaluate(parseExpression(text), context), context);
  } catch (const Error& error) {
    return error.what();
  }
}

/// `void k() { int x; }`, with `x` in `%r1`.
constexpr const char* kDescribed = R"(.version 9.0
.target sm_90, debug
.address_size 64
.entry k() {
.reg .b32 %r<2>;
.loc 1 1 0
begin:
.loc 1 2 3
mov.u32 %r1, 5;
ret;
end:
}
.file 1 "k.cu"
.section .debug_abbrev {
.b8 1, 17, 1, 0, 0
.b8 2, 36, 0, 3, 8, 62, 11, 11, 11, 0, 0
.b8 3, 46, 1, 17, 1, 18, 1, 3, 8, 0, 0
.b8 4, 52, 0, 2, 10, 3, 8, 73, 19, 0, 0
.b8 0
}
.section .debug_info {
.b32 49
.b16 2
.b32 .debug_abbrev
.b8 8, 1
.b8 2, 105, 110, 116, 0, 5, 4
.b8 3
.b64 begin
.b64 end
.b8 107, 0
.b8 4, 5, 144, 177, 228, 149, 1, 120, 0
.b32 12
.b8 0, 0
})";

TEST_CASE("expressions follow C") {
  CHECK(valueOf("1 + 2 * 3 << 1 | 1") == "15");
  CHECK(valueOf("-7 / 2 * 10 + -7 % 2") == "-31");
  CHECK(valueOf("-1 < 1u") == "false");
  CHECK(valueOf("-1 < 1ul >> 0 == false") == "true");
  CHECK(valueOf("0xffffffff + 1") == "0");
  CHECK(valueOf("4294967295 + 1") == "4294967296");
  CHECK(valueOf("(unsigned char)321") == "65 'A'");
  CHECK(valueOf("1 / 3.f") == "0.33333334");
  CHECK(valueOf("(int)-2.9e0 ? 010 : 1 / 0") == "8");
  CHECK(valueOf("0 && 1 / 0") == "false");
  CHECK(valueOf("sizeof(float4) + sizeof(char*) + '\\n'") == "34");
  CHECK(valueOf("(double*)64 - (double*)16") == "6");
  CHECK(valueOf("(-9223372036854775807 - 1) / -1") == "-9223372036854775808");
}

TEST_CASE("bad expressions are refused") {
  CHECK(valueOf("1 +") == "expected a value at the end");
  CHECK(valueOf("1 << 32") == "cannot shift int by 32");
  CHECK(valueOf("09") == "09 is not a valid number");
  CHECK(valueOf("1 = 2") == "only a variable or memory can be set");
  CHECK(valueOf(std::string(400, '(')) == "an expression may nest at most 100 deep");
  CHECK(valueOf(std::string(100'000, '~')) == "an expression may have at most 1000 tokens");
}

TEST_CASE("DWARF gives variables, and damage to it leaves the lines") {
  const ptx::Module whole = ptx::parse(kDescribed);
  Sources sources;
  Symbols intact(std::make_shared<ptx::Module>(whole), sources);
  REQUIRE(intact.describes(0));
  const Variable& variable = intact.scopeOf(0).variables.at(0);
  CHECK(variable.type->spelling(variable.name) == "int x");
  CHECK(variable.locations.at(0).name == "%r1");

  std::minstd_rand random;
  unsigned lost = 0;
  for (unsigned round = 0; round < 3000; ++round) {
    auto damaged = std::make_shared<ptx::Module>(whole);
    std::vector<uint8_t>& bytes = damaged->sections[random() % 2].bytes;
    for (unsigned n = 0; n <= round % 3; ++n) bytes[random() % bytes.size()] = static_cast<uint8_t>(random() >> 8);
    if (round % 10 == 0) bytes.resize(random() % bytes.size());
    Symbols symbols(damaged, sources);
    lost += symbols.describes(0) ? 0 : 1;
    REQUIRE(symbols.placeOf({.function = "k"}).value().line == 2);
  }
  CHECK(lost > 0);
}

}  // namespace
}  // namespace cudaemu::analysis::debugger
