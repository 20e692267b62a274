#include "ocelot_like/device/images.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <sstream>
#include <utility>

#include "analysis/findings/collector.h"
#include "ocelot_like/device/ptxas.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/loader/machine_code.h"
#include "ptx/check/check.h"
#include "ptx/ir/error.h"
#include "ptx/parser/parser.h"

namespace cudaemu::device {
namespace {

/// ptxas takes a good part of a second over this much. It sees larger texts only to confirm a rejection of ours.
constexpr size_t kLargestJudgedText = 64 << 10;
constexpr size_t kMostLoggedErrors = 10;

void requireRunnable(const loader::MachineCode& code, const JitLog& log) {
  if (code.runsOn(gpu().architecture())) return;
  log.fail(cudaErrorNoKernelImageForDevice,
           fmt::format("its machine code is for sm_{0}, which an sm_{1} device cannot run; build it with -arch=sm_{1}",
                       code.architecture, gpu().architecture()),
           JitLog::Run::Foreign);
}

void requireFittingEntry(std::span<const ptx::FatbinEntry> entries, const JitLog& log) {
  using Kind = ptx::FatbinEntry::Kind;
  const unsigned device = gpu().architecture();
  const auto* cubin = ptx::choose(entries, Kind::Cubin, device);
  const auto* text = ptx::choose(entries, Kind::Ptx, device);
  const loader::MachineCode code{cubin == nullptr ? device : cubin->target.architecture};
  if (text == nullptr) return requireRunnable(code, log);
  if (text->target.loadsOn(device) || (cubin != nullptr && code.runsOn(device))) return;
  log.fail(cudaErrorNoKernelImageForDevice, loader::whyNotLoadable(text->target, device), JitLog::Run::Foreign);
}

/// The errors that ptxas finds in lines of the text. Nothing if it gives no verdict: it may be missing, or too old.
/// Its errors in the module as a whole are left out, as the driver's limits are not the same.
std::optional<std::vector<std::string>> errorsByPtxas(std::string_view text) {
  const std::optional<std::string> said = askPtxas(text, {"--compile-only"});
  if (!said || said->find("Unsupported .version") != std::string::npos) return std::nullopt;
  std::vector<std::string> errors;
  std::istringstream lines(*said);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("32-Bit ABI") != std::string::npos) errors.emplace_back("Hopper has no 32-bit generic addresses");
    const size_t place = line.find(", line ");
    if (place != std::string::npos &&
        (line.find("; error") != std::string::npos || line.find("; fatal") != std::string::npos))
      errors.push_back(line.substr(place + 2));
  }
  return errors;
}

void reject(std::span<const std::string> errors, const JitLog& log) {
  if (errors.empty()) return;
  std::string message = "NVIDIA's compiler rejects its PTX";
  for (const std::string& error : errors.first(std::min(errors.size(), kMostLoggedErrors))) message += "\n  " + error;
  log.fail(cudaErrorInvalidPtx, message, JitLog::Run::Complete);
}

void requireAcceptedPtx(std::string_view text, const JitLog& log, bool isWhole) {
  const ptx::Module header = ptx::parseHeader(text);
  if (!ptx::isPlausibleVersion(header.version)) {
    log.fail(cudaErrorUnsupportedPtxVersion,
             fmt::format("there is no PTX version {}.{}", header.version / 10, header.version % 10),
             JitLog::Run::Complete);
  }
  if (const std::string why = loader::whyNotLoadable(ptx::Target::of(header.targets), gpu().architecture());
      !why.empty())
    log.fail(cudaErrorInvalidPtx, why, JitLog::Run::Foreign);
  if (text.size() > kLargestCheckedText) return;
  const ptx::Module module = ptx::parse(text);
  if (const auto excess = ptx::checkSizes(module, gpu().limit(cudaDevAttrMaxSharedMemoryPerBlockOptin)))
    reject({&*excess, 1}, log);
  const std::vector<std::string> ours = ptx::checkInstructions(module);
  const auto theirs = !ours.empty() || text.size() <= kLargestJudgedText ? errorsByPtxas(text) : std::nullopt;
  reject(theirs && (ours.empty() || theirs->empty()) ? *theirs : ours, log);
  if (const std::string_view name = isWhole ? findUnresolved(module) : ""; !name.empty())
    log.fail(cudaErrorInvalidPtx, fmt::format("unresolved extern function '{}'", name), JitLog::Run::Complete);
}

/// `__nv_` begins the names of libdevice, which the program must link itself.
bool isSuppliedByDevice(std::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name.starts_with("cuda") ||
         (name.starts_with("__") && (!name.starts_with("__nv_") || name.starts_with("__nv_aligned_device_malloc")));
}

bool isUnresolved(const ptx::Module& module, uint32_t index) {
  const ptx::Function& function = module.functions[index];
  return !function.hasBody && !module.aliases.contains(index) && !isSuppliedByDevice(function.name);
}

}  // namespace

ImageView ImageView::at(const void* image) {
  const auto startsWith = [&](const char* magic) {
    return std::strncmp(static_cast<const char*>(image), magic, 4) == 0;
  };
  require(image != nullptr);
  if (startsWith("\xb1\x43\x62\x46")) image = static_cast<const void* const*>(image)[1];  // nvcc's wrapper.
  const auto* start = static_cast<const char*>(image);
  if (startsWith("\x50\xed\x55\xba")) return {Kind::Fatbin, {start, ptx::fatbinSize(start)}};
  if (startsWith(ELFMAG)) return {Kind::Elf, {start, size_t{1} << 40}};
  return {Kind::Text, start};
}

std::vector<ptx::FatbinEntry> entriesOf(const void* fatbin) {
  return ptx::readFatbin({static_cast<const std::byte*>(fatbin), std::max<size_t>(ptx::fatbinSize(fatbin), 16)});
}

void requireLoadable(const ImageView& image, const JitLog& log, bool isWhole) try {
  if (image.kind == ImageView::Kind::Fatbin)
    return requireFittingEntry(ptx::readFatbin(std::as_bytes(std::span(image.bytes))), log);
  const bool isText = image.kind == ImageView::Kind::Text;
  if (const auto code = isText ? loader::MachineCode::behind(image.bytes) : loader::MachineCode::inCubin(image.bytes))
    return requireRunnable(*code, log);
  if (isText && image.bytes.find(".version") != std::string_view::npos) requireAcceptedPtx(image.bytes, log, isWhole);
} catch (const ptx::InvalidPtx&) {  // The load itself meets this and the last, and explains them.
} catch (const ptx::SyntaxError&) {
  // The fault may lie in our grammar.
  if (const auto errors = errorsByPtxas(image.bytes)) reject(*errors, log);
} catch (const ptx::Error&) {
}

bool declaresUnresolved(const ptx::Module& module) {
  for (uint32_t index = 0; index < module.functions.size(); ++index) {
    if (isUnresolved(module, index)) return true;
  }
  return false;
}

std::string_view findUnresolved(const ptx::Module& module, const ptx::Function& user) {
  for (const ptx::Instruction& instruction : user.instructions) {
    for (const ptx::Operand& operand : instruction.operands) {
      if (operand.is(ptx::Operand::Kind::Function) && isUnresolved(module, operand.index))
        return module.functions[operand.index].name;
    }
  }
  return {};
}

std::string_view findUnresolved(const ptx::Module& module) {
  for (const ptx::Function& function : module.functions) {
    if (const std::string_view name = findUnresolved(module, function); !name.empty()) return name;
  }
  return {};
}

void ForeignImages::conclude() {
  if (!hasLoaded_ && !reason_.empty()) collector().addIncomplete(std::exchange(reason_, {}));
}

}  // namespace cudaemu::device
