#include "ocelot_like/device/assembly.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "emulator/program/kernel.h"
#include "ocelot_like/device/images.h"
#include "ocelot_like/device/occupancy.h"
#include "ocelot_like/device/ptxas.h"
#include "ocelot_like/device/state.h"
#include "ptx/ir/error.h"
#include "ptx/passes/liveness.h"

namespace cudaemu::device {
namespace {

/// ptxas reads the whole module for each kernel, at some megabytes a second.
constexpr size_t kLargestAssembledText = 4 << 20;
/// The stack pointer and the like.
constexpr int kFixedRegisters = 4;
/// Enough for the sequences into which ptxas turns a division or a root.
constexpr int kMostTemporaries = 32;
/// The code for another architecture has been seen to use 16 more than Hopper's.
constexpr int kMostSurplus = 24;

/// The number that follows the word, after any blanks or `=`.
std::optional<int> numberAfter(std::string_view word, std::string_view text) {
  const size_t at = text.find(word);
  const size_t digits = at == std::string_view::npos ? at : text.find_first_not_of(" =", at + word.size());
  int number = 0;
  if (digits == std::string_view::npos || std::from_chars(&text[digits], text.end(), number).ec != std::errc())
    return std::nullopt;
  return number;
}

int wordsOf(ptx::Type type) { return type == ptx::Type::Pred ? 0 : static_cast<int>((ptx::bitsOf(type) + 31) / 32); }

/// The most words that a loop changes and carries from one round to the next. However it schedules the code, the
/// compiler must keep those, so this errs on the low side, and refuses no launch that a GPU would take.
int carriedWords(const ptx::Function& function) {
  const ptx::ControlFlowGraph cfg(function);
  const ptx::Liveness liveness(function, cfg);
  std::vector<std::vector<uint32_t>> writes(function.registerTypes.size());
  std::vector<ptx::RegisterId> written;
  for (uint32_t position = 0; position < function.instructions.size(); ++position, written.clear()) {
    function.instructions[position].collectDefinitions(written);
    for (const ptx::RegisterId id : written) writes[id].push_back(position);
  }
  int most = 0;
  for (ptx::BlockId head = 0; head < cfg.blocks.size(); ++head) {
    const ptx::BasicBlock& block = cfg.blocks[head];
    if (block.predecessors.empty() || std::ranges::max(block.predecessors) < head) continue;
    const uint32_t end = cfg.blocks[std::ranges::max(block.predecessors)].end;
    int words = 0;
    for (const ptx::RegisterId id : liveness.liveIn(head)) {
      const auto write = std::ranges::lower_bound(writes[id], block.begin);
      if (write != writes[id].end() && *write < end) words += wordsOf(function.registerTypes[id]);
    }
    most = std::max(most, words);
  }
  return most;
}

/// The compiler spills what passes this. A kernel's own directives override the module's cap.
int capOf(const emulator::Kernel& kernel, int moduleCap) {
  const ptx::Function& code = kernel.entry().code;
  const auto productOf = [](const ptx::FunctionDirective* directive) {
    uint64_t product = 1;
    for (size_t n = 0; directive != nullptr && n < directive->values.size(); ++n)
      product *= static_cast<uint64_t>(directive->values[n]);
    return product;
  };
  const auto* bounds = code.directive("maxntid") != nullptr ? code.directive("maxntid") : code.directive("reqntid");
  const auto* own = code.directive("maxnreg");
  if (own != nullptr) return static_cast<int>(std::min<uint64_t>(productOf(own), kMostRegisters));
  return bounds == nullptr ? moduleCap : registersFor(productOf(bounds) * productOf(code.directive("minnctapersm")));
}

}  // namespace

Assembly::Assembly(const void* image, int cap) : cap_(cap) {
  const auto [kind, bytes] = ImageView::at(image);
  try {
    if (kind == ImageView::Kind::Fatbin) readFatbin(bytes.data());
  } catch (const ptx::Error&) {  // What is damaged leaves the estimate.
  }
  if (kind == ImageView::Kind::Elf) code_ = loader::MachineCode::inCubin(bytes);
  if (kind != ImageView::Kind::Text) return;
  code_ = loader::MachineCode::behind(bytes);
  if (bytes.size() <= kLargestAssembledText && (!code_ || code_->registers.empty())) text_ = bytes;
}

void Assembly::readFatbin(const void* fatbin) {
  using Kind = ptx::FatbinEntry::Kind;
  const std::vector<ptx::FatbinEntry> entries = entriesOf(fatbin);
  if (const auto* cubin = ptx::choose(entries, Kind::Cubin, gpu().architecture()))
    code_ = loader::MachineCode::inCubin(cubin->unpack());
  const auto* ptx = ptx::choose(entries, Kind::Ptx, gpu().architecture());
  if (ptx == nullptr || (code_ && code_->runsOn(gpu().architecture()))) return;
  cap_ = std::min(cap_, numberAfter("-maxrregcount", ptx->assemblerOptions).value_or(cap_));
  if (std::max<uint64_t>(ptx->unpackedSize, ptx->payload.size()) <= kLargestAssembledText)
    text_ = ptx->unpack().c_str();
}

RegisterCount Assembly::quickCount(const emulator::Kernel& kernel) const {
  const int cap = capOf(kernel, cap_);
  if (code_ && code_->registers.contains(kernel.name())) {
    const int count = code_->registers.at(kernel.name());
    if (code_->runsOn(gpu().architecture())) return {count, count, count, true};
    return {std::min(std::max(count - kMostSurplus, 1), cap), std::min(count, cap),
            std::min(count + kMostTemporaries, cap), false};
  }
  int carried = 0;
  int declared = 0;
  for (const emulator::Routine& routine : kernel.routines()) {
    carried = std::max(carried, carriedWords(routine.code));
    for (const ptx::Type type : routine.code.registerTypes) declared += wordsOf(type);
  }
  constexpr int kUsualLeast = 16;
  const int least = std::min(std::max(carried + kFixedRegisters, kUsualLeast), cap);
  return {least, least, std::min(declared + kMostTemporaries, cap), false};
}

std::optional<RegisterCount> Assembly::exactCount(const emulator::Kernel& kernel) const {
  if (text_.empty()) return std::nullopt;
  std::vector<std::string> options{"-v", "-e", kernel.name()};
  if (cap_ < kMostRegisters) options.push_back(fmt::format("-maxrregcount={}", cap_));
  const std::optional<int> count = numberAfter(": Used", askPtxas(text_, std::move(options)).value_or(""));
  return count ? std::optional(RegisterCount{*count, *count, *count, true}) : std::nullopt;
}

}  // namespace cudaemu::device
