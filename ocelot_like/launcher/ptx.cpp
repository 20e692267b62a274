// `cudaemu ptx`: shows the PTX in a text file, a fatbin or a program.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/common/names.h"
#include "analysis/findings/text.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/launcher/commands.h"
#include "ocelot_like/loader/elf_file.h"
#include "ptx/ir/cfg.h"
#include "ptx/ir/error.h"
#include "ptx/ir/printer.h"
#include "ptx/parser/parser.h"

namespace cudaemu::launcher {
namespace {

constexpr int kNoPtxStatus = 69;

void listKernels(const ptx::Module& module) {
  for (const ptx::Function& function : module.functions) {
    if (!function.isKernel || !function.hasBody) continue;
    fmt::print("{}\tsm_{}\t{}\n", analysis::demangle(function.name), module.architecture(),
               analysis::counted(function.instructions.size(), "instruction"));
  }
}

void drawGraphs(const ptx::Module& module) {
  for (const ptx::Function& function : module.functions) {
    if (!function.hasBody) continue;
    fmt::print("digraph \"{}\" {{\n  node [shape=box, fontname=monospace];\n", function.name);
    const ptx::ControlFlowGraph cfg(function);
    for (ptx::BlockId id = 0; id < cfg.blocks.size(); ++id) {
      std::string label;
      for (uint32_t at = cfg.blocks[id].begin; at < cfg.blocks[id].end; ++at)
        label += ptx::print(module, function, function.instructions[at]) + "\\l";
      fmt::print("  b{} [label=\"{}\"];\n", id, label);
      for (const ptx::BlockId next : cfg.blocks[id].successors) fmt::print("  b{} -> b{};\n", id, next);
    }
    fmt::print("}}\n");
  }
}

void printModule(const ptx::Module& module) { fmt::print("{}", ptx::print(module)); }

}  // namespace

int showPtx(const Arguments& arguments) {
  Arguments files = arguments;
  auto* show = printModule;
  if (std::erase(files, "--kernels") != 0) show = listKernels;
  if (std::erase(files, "--cfg") != 0) show = drawGraphs;
  if (files.size() != 1 || files[0].starts_with("--"))
    throw config::Error("usage: cudaemu ptx [--kernels | --cfg] FILE");
  try {
    const std::vector<std::string> texts = loader::ptxInFile(config::readFile(files[0]));
    for (const std::string& text : texts) show(ptx::parse(text));
    if (!texts.empty()) return 0;
  } catch (const ptx::SyntaxError& error) {
    throw config::Error(fmt::format("{}:{}", files[0], error.what()));
  } catch (const ptx::Error& error) {
    throw config::Error(fmt::format("{}: {}", files[0], error.what()));
  }
  fmt::print(stderr, "cudaemu: {} holds no PTX; build it with -arch=sm_90, or with cudaemu nvcc\n",
             analysis::printable(files[0]));
  return kNoPtxStatus;
}

}  // namespace cudaemu::launcher
