// `cudaemu ptx`: shows the PTX in a text file, a fatbin or a program.

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/text.h"
#include "analysis/source/names.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/launcher/commands.h"
#include "ocelot_like/model/elf_file.h"
#include "ptx/cfg.h"
#include "ptx/error.h"
#include "ptx/fatbin.h"
#include "ptx/parser/parser.h"
#include "ptx/printer.h"

namespace cudaemu::launcher {
namespace {

using Bytes = std::span<const std::byte>;

constexpr int kNoPtxStatus = 69;
constexpr size_t kFatbinHeaderSize = 16;

void addFatbins(std::vector<std::string>& texts, Bytes bytes) {
  while (!bytes.empty()) {
    const auto entries = ptx::readFatbin(bytes);
    if (const ptx::FatbinEntry* entry = ptx::choosePtx(entries, 90)) texts.push_back(entry->unpack());
    bytes = bytes.subspan(std::max(ptx::fatbinSize(bytes.data()), kFatbinHeaderSize));
    bytes = {std::ranges::find_if(bytes, [](std::byte byte) { return byte != std::byte{0}; }), bytes.end()};
  }
}

void addSections(std::vector<std::string>& texts, const model::ElfFile& file) {
  if (!file.isValid()) throw ptx::Error("this ELF file is damaged or cut short");
  for (const char* name : {".nv_fatbin", "__nv_relfatbin"}) {
    for (const std::span<const char> section : file.sections(name)) {
      if (section.empty()) throw ptx::Error(fmt::format("its section {} is cut short", name));
      addFatbins(texts, std::as_bytes(section));
    }
  }
}

std::vector<std::string> textsIn(std::string file) {
  std::vector<std::string> texts;
  if (file.starts_with(ELFMAG)) {
    addSections(texts, model::ElfFile(std::span<const char>(file)));
  } else if (file.starts_with("\x50\xed\x55\xba")) {
    addFatbins(texts, std::as_bytes(std::span(file)));
  } else {
    texts.push_back(std::move(file));
  }
  return texts;
}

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
    const std::vector<std::string> texts = textsIn(config::readFile(files[0]));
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
