#include "ocelot_like/device/linker.h"

#include <ar.h>

#include <algorithm>
#include <charconv>

#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/loader/machine_code.h"
#include "ptx/ir/error.h"
#include "ptx/ir/ir.h"
#include "ptx/ir/printer.h"

namespace cudaemu::device {
namespace {

bool isFatbin(std::string_view input) { return input.size() >= 16 && ptx::fatbinSize(input.data()) != 0; }

void collectPtx(std::string_view input, std::vector<std::string>& texts) {
  if (input.starts_with(ARMAG)) {
    for (size_t at = SARMAG; at + sizeof(ar_hdr) <= input.size();) {
      const auto& header = *reinterpret_cast<const ar_hdr*>(&input[at]);
      size_t size = 0;
      std::from_chars(std::begin(header.ar_size), std::end(header.ar_size), size);
      const std::string_view member = input.substr(at + sizeof header, size);
      if (member.starts_with(ELFMAG)) collectPtx(std::string(member), texts);  // The copy is aligned.
      at += sizeof header + size + size % 2;
    }
  } else if (input.starts_with(ELFMAG)) {
    for (const std::span<const char> section : loader::ElfFile(input).sections("__nv_relfatbin"))
      collectPtx({section.data(), section.size()}, texts);
    std::ranges::move(loader::ptxInCubin(input), std::back_inserter(texts));
  } else if (isFatbin(input)) {
    std::ranges::move(loader::ptxIn(ptx::readFatbin(std::as_bytes(std::span(input))), gpu().architecture()),
                      std::back_inserter(texts));
  } else if (input.substr(0, input.find('\0')).find(".version") != std::string_view::npos) {
    texts.emplace_back(input);
  }
}

}  // namespace

Linker::Linker(const JitLog& log) : log_(log) {}
Linker::~Linker() = default;

bool Linker::isEmpty() const { return parts_.empty(); }

void Linker::clear() { parts_.clear(); }

bool Linker::holdsPtx(std::string_view input) {
  std::vector<std::string> texts;
  collectPtx(input, texts);
  return !texts.empty();
}

void Linker::add(std::string_view input) {
  using Kind = ImageView::Kind;
  if (input.starts_with(ELFMAG) || isFatbin(input)) {
    requireLoadable({isFatbin(input) ? Kind::Fatbin : Kind::Elf, input}, log_, false);
  } else if (!input.starts_with(ARMAG)) {
    requireLoadable({Kind::Text, input.substr(0, input.find('\0'))}, log_, false);
  }
  std::vector<std::string> texts;
  try {
    collectPtx(input, texts);
  } catch (const ptx::Error& error) {
    log_.fail(cudaErrorInvalidKernelImage, error.what(), JitLog::Run::Incomplete);
  }
  if (texts.empty() && !input.starts_with(ARMAG) && !input.starts_with(ELFMAG) && !isFatbin(input))
    log_.fail(cudaErrorInvalidKernelImage, "this is not PTX, a fatbin, a cubin, an object or an archive",
              JitLog::Run::Complete);
  if (texts.empty()) {
    giveUp("cannot link an input that holds only GPU machine code; compile it to PTX, or with -lineinfo",
           cudaErrorNoKernelImageForDevice);
  }
  bool fusesMultiplyAdd = true;
  for (const std::string& text : texts) {
    if (!loader::isDeviceRuntime(text))
      std::ranges::move(parseImage(text.c_str(), log_, fusesMultiplyAdd), std::back_inserter(parts_));
  }
}

const std::string& Linker::complete() {
  require(!parts_.empty());
  ptx::Module whole = linkCompletely(parts_, log_);
  for (ptx::Function& function : whole.functions) {
    const auto has = [&](const char* name) { return function.directive(name) != nullptr; };
    if (function.isKernel && log_.registerCap < kMostRegisters && !has("maxnreg") && !has("maxntid") && !has("reqntid"))
      function.directives.push_back({"maxnreg", {log_.registerCap}});
  }
  return result_ = ptx::print(whole) + loader::MachineCode{gpu().architecture()}.asComments();
}

}  // namespace cudaemu::device
