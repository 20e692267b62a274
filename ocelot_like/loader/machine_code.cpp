#include "ocelot_like/loader/machine_code.h"

#include <fmt/core.h>

#include <cstring>
#include <sstream>

#include "ocelot_like/loader/elf_file.h"

namespace cudaemu::loader {
namespace {

constexpr std::string_view kStandInHeading = "\n// cudaemu: this stands for a cubin for sm_";

/// An entry of `.nv.info`. In the sized format, `value` counts the bytes that follow.
struct InfoEntry {
  static constexpr uint8_t kSizedFormat = 4;
  static constexpr uint8_t kRegisterCount = 0x2f;

  uint8_t format;
  uint8_t attribute;
  uint16_t value;
};

struct RegisterInfo {
  uint32_t symbol;
  int32_t count;
};

template <class T>
T copyAt(std::span<const char> bytes, size_t offset) {
  T value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

}  // namespace

std::optional<MachineCode> MachineCode::inCubin(std::span<const char> bytes) {
  if (bytes.size() < SELFMAG || std::strncmp(bytes.data(), ELFMAG, SELFMAG) != 0) return std::nullopt;
  const auto header = copyAt<Elf64_Ehdr>(bytes, 0);
  if (header.e_machine != EM_CUDA) return std::nullopt;
  // CUDA 13's version of the format has moved the architecture up by a byte.
  MachineCode code{header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff};
  const ElfFile file(bytes);
  for (const std::span<const char> section : file.sections(".nv.info")) {
    for (size_t at = 0; at < section.size(); at += sizeof(InfoEntry)) {
      const auto entry = copyAt<InfoEntry>(section, at);
      if (entry.format != InfoEntry::kSizedFormat) continue;
      const auto [symbol, count] = copyAt<RegisterInfo>(section, at + sizeof entry);
      if (entry.attribute == InfoEntry::kRegisterCount) code.registers.emplace(file.symbolName(symbol), count);
      at += entry.value;
    }
  }
  return code;
}

std::optional<MachineCode> MachineCode::behind(std::string_view ptx) {
  const size_t start = ptx.find(kStandInHeading);
  if (start == std::string_view::npos) return std::nullopt;
  std::istringstream comments{std::string(ptx.substr(start + kStandInHeading.size()))};
  MachineCode code;
  comments >> code.architecture;
  int count = 0;
  for (std::string slashes, unit, kernel; comments >> slashes >> count >> unit >> kernel;)
    code.registers[kernel] = count;
  return code;
}

std::string MachineCode::asComments() const {
  std::string comments = fmt::format("{}{}\n", kStandInHeading, architecture);
  for (const auto& [kernel, count] : registers) comments += fmt::format("// {} registers: {}\n", count, kernel);
  return comments;
}

}  // namespace cudaemu::loader
