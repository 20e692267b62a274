#include "tests/fuzz/targets.h"

#include <unistd.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <cstdio>

#include "analysis/debug_info/debug_info.h"
#include "analysis/debugger/expressions/error.h"
#include "analysis/debugger/expressions/value.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/document.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/loader/elf_file.h"
#include "ptx/ir/error.h"
#include "ptx/ir/printer.h"
#include "ptx/parser/parser.h"
#include "ptx/passes/fuse_multiply_add.h"
#include "ptx/passes/lay_out_blocks.h"
#include "ptx/passes/link.h"
#include "ptx/passes/liveness.h"
#include "ptx/passes/pass_in_parameters.h"

namespace cudaemu::fuzz {
namespace {

namespace debugger = analysis::debugger;

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

/// A few bytes can declare millions of registers or elements. That is legal, and only slow.
bool isHuge(const ptx::Module& module) {
  const auto hasLongValue = [](const ptx::Variable& variable) { return variable.initializer.size() > 1 << 14; };
  return std::ranges::any_of(module.variables, hasLongValue) ||
         std::ranges::any_of(module.functions, [&](const ptx::Function& function) {
           return function.registerTypes.size() > 1 << 14 || std::ranges::any_of(function.variables, hasLongValue);
         });
}

void runPasses(ptx::Function& function, const ptx::Module& module) {
  ptx::layOutBlocks(function);
  require(!function.instructions.empty() && !ptx::fallsThrough(function.instructions.back()),
          "control never runs off the end");
  ptx::passInParameters(function, module);
  ptx::fuseMultiplyAdd(function);
  const ptx::ControlFlowGraph cfg(function);
  const ptx::Liveness liveness(function, cfg);
  require(liveness.liveBefore(0) == liveness.liveIn(0), "the two views of liveness agree");
}

bool readPtx(std::string_view input) try {
  const ptx::Module module = ptx::parse(input);
  if (isHuge(module)) return true;
  ptx::Module changed = module;
  for (ptx::Function& function : changed.functions) {
    if (function.hasBody) runPasses(function, module);
  }
  ptx::print(changed);
  try {
    ptx::print(ptx::link({module, ptx::parse(ptx::print(module))}));
  } catch (const ptx::Error&) {  // NOLINT(bugprone-empty-catch): a visible name is now defined twice.
  }
  return true;
} catch (const ptx::Error&) {
  return false;
}

bool readFatbin(std::string_view input) try {
  const std::vector<ptx::FatbinEntry> entries = ptx::readFatbin(std::as_bytes(std::span(input)));
  require(ptx::fatbinSize(input.data()) <= input.size(), "a fatbin ends within its bytes");
  for (const ptx::FatbinEntry& entry : entries) entry.unpack();
  loader::ptxIn(entries, 75);
  return !loader::ptxInFile(std::string(input)).empty();
} catch (const ptx::Error&) {
  return false;
}

bool readElf(std::string_view input) try {
  const loader::ElfFile file{std::span(input)};
  std::string names;
  for (const std::string_view library : file.libraries()) names += library;
  file.forEachFunction(SHT_SYMTAB, [&](std::string_view name, const Elf64_Sym&) { names = name; });
  file.hidesRuntime();
  loader::ptxInCubin(input);
  loader::ptxInFile(std::string(input));
  return true;
} catch (const ptx::Error&) {
  return false;
}

/// `described.ptx`, with `bytes` laid over its debug sections, one after another.
ptx::Module describedBy(std::string_view bytes) {
  static const ptx::Module kWhole = ptx::parse(config::readFile(CUDAEMU_SOURCE_DIR "/tests/fuzz/described.ptx"));
  ptx::Module module = kWhole;
  for (ptx::DebugSection& section : module.sections) {
    const std::string_view own = bytes.substr(0, section.bytes.size());
    std::ranges::copy(own, section.bytes.begin());
    if (!own.empty()) section.bytes.resize(own.size());
    bytes.remove_prefix(own.size());
  }
  return module;
}

/// Each global and local of the DWARF is a variable here, and any memory can be read.
class Described : public debugger::Context {
 public:
  Described(analysis::DebugInfo& info, analysis::Types& arena) : Context(arena), variables(info.globals), info_(info) {
    for (const analysis::Scope& scope : info.scopes)
      variables.insert(variables.end(), scope.variables.begin(), scope.variables.end());
  }

  std::optional<debugger::Value> find(const std::string& name) override {
    const auto found = std::ranges::find(variables, name, &analysis::Variable::name);
    return found == variables.end() ? std::nullopt : std::optional(debugger::Value::at(*found->type, 4096));
  }
  const analysis::Type* findType(const std::string& name) override {
    return info_.namedTypes.contains(name) ? info_.namedTypes.at(name) : Context::findType(name);
  }
  void read(uint64_t address, std::span<char> bytes) override { std::ranges::fill(bytes, static_cast<char>(address)); }
  void write(uint64_t /*address*/, std::span<const char> /*bytes*/) override {}

  std::vector<analysis::Variable> variables;

 private:
  const analysis::DebugInfo& info_;
};

bool readDwarf(std::string_view input) {
  analysis::DebugInfo info;
  analysis::readDwarf(describedBy(input), info);
  Described context(info, info.types);
  for (const analysis::Variable& variable : context.variables) {
    variable.type->spelling(variable.name);
    if (variable.type->size < 4096) toText(debugger::Value::at(*variable.type, 4096), context);
  }
  return !info.functions.empty();
}

bool readElfOrDwarf(std::string_view input) { return input.starts_with(ELFMAG) ? readElf(input) : readDwarf(input); }

bool readOcelot(std::string_view input) try {
  const boost::json::value document = config::parseDocument(input, config::Dialect::Ocelot, "input");
  const std::string json = boost::json::serialize(document);
  config::parseDocument(json, config::Dialect::Json, "input");
  // The dialect's own rules for keys apply only to a file with its name.
  const std::string path = std::string(P_tmpdir) + "/cudaemu-fuzz-" + std::to_string(getpid()) + ".ocelot";
  config::writeFile(path, input);
  const std::unique_ptr<const char, int (*)(const char*)> removal(path.c_str(), std::remove);
  config::toJson(config::load(path).configuration);
  return true;
} catch (const config::Error&) {
  return false;
}

bool readExpression(std::string_view input) try {
  static analysis::DebugInfo info;
  if (info.functions.empty()) analysis::readDwarf(describedBy({}), info);
  analysis::Types types;
  Described context(info, types);
  const debugger::Value value = evaluate(debugger::parseExpression(input), context);
  if (value.type->size >= 4096) return true;
  toText(value, context);
  toText(value, context, debugger::kFormatLetters[input.size() % debugger::kFormatLetters.size()]);
  return true;
} catch (const debugger::Error&) {
  return false;
}

}  // namespace

const std::array<Target, 5> kTargets{{{"ptx", readPtx},
                                      {"fatbin", readFatbin},
                                      {"elf_dwarf", readElfOrDwarf},
                                      {"ocelot", readOcelot},
                                      {"expression", readExpression}}};

}  // namespace cudaemu::fuzz

/// libFuzzer's way in. `CUDAEMU_FUZZ_TARGET` names the target.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace cudaemu::fuzz;
  static const char* const kName = std::getenv("CUDAEMU_FUZZ_TARGET");
  static const auto* const kTarget = std::ranges::find(kTargets, kName == nullptr ? "" : kName, &Target::name);
  require(kTarget != kTargets.end(), "CUDAEMU_FUZZ_TARGET names a folder of tests/fuzz/inputs");
  kTarget->read({data, size});
  return 0;
}
