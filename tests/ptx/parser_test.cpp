#include "ptx/parser/parser.h"

#include <lz4.h>
#include <sys/mman.h>
#include <zstd.h>

#include <cstring>

#include "ptx/containers/fatbin.h"
#include "ptx/ir/error.h"
#include "ptx/ir/printer.h"
#include "ptx/passes/lay_out_blocks.h"
#include "tests/support/catch.h"

using namespace cudaemu::ptx;

namespace {

Module parseBody(const std::string& text) { return parse(".version 9.0\n.target sm_90\n.address_size 64\n" + text); }

int64_t evaluate(const std::string& expression) {
  return parseBody(".entry k() { .reg .b64 a; mov.b64 a, " + expression + "; }")
      .functions[0]
      .instructions[0]
      .operands[1]
      .value;
}

template <class T>
void put(std::vector<std::byte>& bytes, size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

/// One PTX entry for compute_90, laid out as nvcc does.
std::vector<std::byte> fatbinOf(const std::string& payload, uint64_t flags, uint64_t unpackedSize) {
  std::vector<std::byte> bytes(16 + 64 + payload.size());
  put<uint32_t>(bytes, 0, 0xba55ed50);
  put<uint16_t>(bytes, 6, 16);
  put<uint64_t>(bytes, 8, 64 + payload.size());
  put<uint16_t>(bytes, 16, 1);
  put<uint32_t>(bytes, 16 + 4, 64);
  put<uint64_t>(bytes, 16 + 8, payload.size());
  put<uint32_t>(bytes, 16 + 16, flags == 0 ? 0 : payload.size());
  put<uint32_t>(bytes, 16 + 28, 90);
  put<uint64_t>(bytes, 16 + 40, flags);
  put<uint64_t>(bytes, 16 + 56, unpackedSize);
  std::memcpy(&bytes[80], payload.data(), payload.size());
  return bytes;
}

}  // namespace

TEST_CASE("constant expressions follow the manual's rules") {
  CHECK(evaluate("1 + 2 * 3 - (8 >> 1)") == 3);
  CHECK(evaluate("017 + 0b101 + 0x10") == 36);
  CHECK(evaluate("-7 / 2") == -3);
  CHECK(evaluate("-1 < 0") == 1);
  CHECK(evaluate("-1 < 0U") == 0);
  CHECK(evaluate("(.u64)-8 >> 61") == 7);
  CHECK(evaluate("WARP_SZ == 32 ? 5 : 6") == 5);
  CHECK(evaluate("1.5e0 * 2") == 0x4008000000000000);
}

TEST_CASE("an error gives its line, column and cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {".entry k() {\n  frob.u32;\n}", "5:3: unknown instruction 'frob.u32'"},
      {".entry k() { .reg .b32 a;\nadd.u32 a, a; }", "5:1: 'add.u32' takes 3 operands, not 2"},
      {".entry k() { .reg .b32 a;\nmov.u32 a, %r7; }", "5:12: '%r7' is not declared"},
      {".entry k() { .reg .b32 a;\n@a ret; }", "5:2: the guard 'a' is not a predicate"},
      {".entry k() { .reg .b32 a;\nld.u32 a, a; }", "5:1: operand 2 of 'ld.u32' must be an address"},
      {".entry k() { ret;", "4:18: expected an instruction, a declaration or '}', but the text ends"},
      {".global .u32 x[2] = {1, 2, 3};", "4:28: too many values for 'x'"},
      {".global .u32 x = 1 / 0;", "4:20: division by zero"},
      {"/* open", "4:1: this comment never ends"},
      {".entry k() " + std::string(500, '{'), "nested more than 200 deep"},
      {".entry k() { .reg .b32 a<4194304>, b; }", "4:36: a function may declare at most 4194304 registers"},
      {".global .b8 x<1048577>;", "4:13: a module may number at most 1048576"},
      {".entry k() { .reg .f32 a;\nmov.f32 a, a + 1; }", "5:14: what stands before this must be an integer register"},
      {".global .b8 x[2][300000000] = {{}, {1}};", "4:37: an initialiser may fill at most 256 MiB"},
  }));
  CHECK_THROWS_WITH(parseBody(text), ContainsSubstring(message));
}

TEST_CASE("text past the limit is refused unread") {
  const size_t size = (size_t{1} << 30) + 1;
  void* unreadable = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK_THROWS_WITH(parse({static_cast<char*>(unreadable), size}), ContainsSubstring("the limit is 1073741824"));
  munmap(unreadable, size);
}

TEST_CASE("loops past the limit are refused") {
  std::string heads = ".entry k() { .reg .pred p;";
  std::string ends = "}";
  for (unsigned depth = 0; depth <= 4096; ++depth) {
    heads += "L" + std::to_string(depth) + ": not.pred p, p;";
    ends.insert(0, "@p bra L" + std::to_string(depth) + ";");
  }
  CHECK_THROWS_WITH(layOutBlocks(parseBody(heads + ends).functions[0]), ContainsSubstring("more than 4096 deep"));
}

TEST_CASE("a later PTX version may hold instructions that the table lacks") {
  const Module module = parse(".version 9.7 .target sm_130 .entry k() { .reg .b32 a; frob.u32 a, [a+4]; }");
  CHECK(module.functions[0].instructions[0].opcode() == Opcode::Unknown);
}

TEST_CASE("a byte-order mark and CRLF change nothing") {
  CHECK(parse("\xEF\xBB\xBF.version 9.0\r\n.target sm_90\r\n// note\r\n.entry k()\r\n{\r\nret;\r\n}\r\n") ==
        parseBody(".entry k() { ret; }"));
}

TEST_CASE("names resolve to the innermost scope") {
  const Module module = parseBody(R"(.entry k() { .reg .b32 x;
    { .reg .b32 x; again: mov.b32 x, 1; bra again; }
    { again: mov.b32 x, 2; bra again; bra out; }
    out: ret; })");
  const Function& function = module.functions[0];
  const auto target = [&](size_t n) { return function.labels[function.instructions[n].operands[0].index].position; };
  CHECK(function.instructions[0].operands[0].index == 1);
  CHECK(function.instructions[2].operands[0].index == 0);
  CHECK(target(1) == 0);
  CHECK(target(3) == 2);
  CHECK(target(4) == 5);
  CHECK(parse(print(module)) == module);
}

TEST_CASE("initialisers fill rows, and keep addresses for the loader") {
  const Module module = parseBody(
      ".global .u16 m[][3] = {{1}, {2, 3}}; .global .u64 p = generic(m)+6; .const .u8 b[2] = {0xFF00(m), 9};");
  CHECK(module.variables[0].size() == 12);
  CHECK(module.variables[0].initializer == std::vector<uint8_t>{1, 0, 0, 0, 0, 0, 2, 0, 3, 0});
  CHECK(module.variables[1].relocations[0].target.value == 6);
  CHECK(module.variables[2].relocations[0].byte == 1);
  CHECK(parse(print(module)) == module);
}

TEST_CASE("fatbins unpack from zstd, LZ4 and plain text, and refuse damage") {
  const std::string text = ".version 9.0" + std::string(500, ' ');
  std::string zstd(600, 0);
  std::string lz4(600, 0);
  zstd.resize(ZSTD_compress(zstd.data(), zstd.size(), text.data(), text.size(), 3));
  lz4.resize(LZ4_compress_default(text.data(), lz4.data(), static_cast<int>(text.size()), 600));
  for (const auto& bytes :
       {fatbinOf(text, 0, 0), fatbinOf(zstd, 0x8000, text.size()), fatbinOf(lz4, 0x2000, text.size())}) {
    CHECK(readFatbin(bytes).at(0).unpack() == text);
    for (size_t size = 0; size < bytes.size(); size += 7)
      CHECK_THROWS_WITH(readFatbin({bytes.data(), size}), ContainsSubstring("cut short"));
  }
  CHECK_THROWS_WITH(readFatbin(fatbinOf(lz4, 0x8000, text.size())).at(0).unpack(),
                    ContainsSubstring("zstd data is damaged"));
  CHECK_THROWS_WITH(readFatbin(fatbinOf(zstd, 0x8000, uint64_t{1} << 40)).at(0).unpack(),
                    ContainsSubstring("the limit is"));
}

TEST_CASE("the PTX chosen is the most particular that the device can load, or else the oldest") {
  const auto chosen = [](const std::vector<std::string>& names, unsigned device) {
    std::vector<FatbinEntry> entries(names.size());
    for (size_t n = 0; n < names.size(); ++n) {
      entries[n].kind = FatbinEntry::Kind::Ptx;
      entries[n].target = Target::of({&names[n], 1});
    }
    const Target target = choose(entries, FatbinEntry::Kind::Ptx, device)->target;
    return target.name() + (target.loadsOn(device) ? "" : " refused");
  };
  const std::vector<std::string> all{"sm_120", "sm_100f", "sm_100a", "compute_75", "sm_90", "sm_90a"};
  CHECK(chosen(all, 80) == "sm_75");
  CHECK(chosen(all, 90) == "sm_90a");
  CHECK(chosen(all, 100) == "sm_100a");
  CHECK(chosen(all, 103) == "sm_100f");
  CHECK(chosen(all, 110) == "sm_90");
  CHECK(chosen({"sm_120", "sm_100"}, 90) == "sm_100 refused");
  CHECK(chosen({"sm_90a"}, 100) == "sm_90a refused");
}

TEST_CASE("a body that is parsed late is as it would have been") {
  const std::string text = R"(.version 9.0
.target sm_90
.global .u32 table[4];
.func helper() { ret; }
.entry first(.param .u64 p) {
  .reg .b32 a<2>; .reg .f32 b; // A brace } in a comment, far enough from the last for a stretch to lie between them.
  .pragma "}";    /* { "
  */ { .reg .b64 c; ld.global.v2.b32 {a0, a1}, [table]; call helper; bra later; }
later: ret; } .entry second() { .global .u32 own; ret; }
.global .u32 later;
.entry third() {
  ret; })";
  const Module whole = parse(text);
  LazyModule lazy(text);
  const std::vector<Function>& functions = lazy.module().functions;
  CHECK(functions[1].instructions.empty());
  CHECK(functions[2] == whole.functions[2]);
  std::vector<Function> shown;
  lazy.forEachFunction([&](const Function& function) { shown.push_back(function); });
  CHECK(shown == whole.functions);
  CHECK(functions[1].instructions.empty());
  for (const uint32_t index : {3, 1, 0, 1}) lazy.readBody(index);
  CHECK(lazy.module() == whole);
  CHECK(functions[3].instructions[0].line == 12);
}

TEST_CASE("an error in a body that is parsed late has its place") {
  const std::string head = ".version 9.0\n.target sm_90\n.entry good() {\n ret;\n} ";
  LazyModule lazy(head + ".entry bad() { ret 1 2; }");
  lazy.readBody(0);
  CHECK_THROWS_WITH(lazy.readBody(1), ContainsSubstring("5:24: expected"));
  CHECK_THROWS_AS(LazyModule(head + ".entry cut() { ret;"), InvalidPtx);
}
