#pragma once

#include <string>

#include "ptx/containers/fatbin.h"

// Device code as a program hands it over at run time, and what a GPU would refuse of it.

namespace cudaemu::ptx {
struct Function;
struct Module;
}  // namespace cudaemu::ptx

namespace cudaemu::device {

/// No person writes more PTX, and to check it would slow the load.
inline constexpr size_t kLargestCheckedText = 4 << 20;

class JitLog;

struct ImageView {
  enum class Kind : uint8_t { Text, Fatbin, Elf };

  /// Only an ELF file itself knows its size, so its bytes run far past its end.
  static ImageView at(const void* image);

  Kind kind;
  std::string_view bytes;
};

/// Throws ptx::Error.
std::vector<ptx::FatbinEntry> entriesOf(const void* fatbin);

/// Fails through `log` if the image is for another architecture, or is PTX that NVIDIA's compiler rejects. A part for
/// the linker may call what it does not define.
void requireLoadable(const ImageView& image, const JitLog& log, bool isWhole);

/// A function that the module calls, and that neither it nor the device has. Empty if there is none.
std::string_view findUnresolved(const ptx::Module& module);
std::string_view findUnresolved(const ptx::Module& module, const ptx::Function& user);
/// Whether it declares such a function, used or not.
bool declaresUnresolved(const ptx::Module& module);

/// A program may try an image for another device, and go on with one that fits. But if it never finds one, its device
/// code has gone unchecked.
class ForeignImages {
 public:
  void noteRefusal(std::string reason) { reason_ = std::move(reason); }
  void noteLoad() { hasLoaded_ = true; }
  /// Makes the run incomplete if so.
  void conclude();

 private:
  std::string reason_;
  bool hasLoaded_ = false;
};

}  // namespace cudaemu::device
