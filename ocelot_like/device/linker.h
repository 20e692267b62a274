#pragma once

#include "ocelot_like/device/modules.h"

namespace cudaemu::device {

/// Links at run time, for the driver and for nvJitLink. Its result is PTX text, which is all that our loader wants.
class Linker : public Object {
 public:
  explicit Linker(const JitLog& log);
  ~Linker() override;

  /// Whether `add` would find code in it.
  static bool holdsPtx(std::string_view input);
  /// Takes PTX, a cubin, a fatbin, a host object or an archive of those. Fails as `Module` does.
  void add(std::string_view input);
  bool isEmpty() const;
  void clear();
  const std::string& complete();
  void capRegisters(int most) { log_.registerCap = most; }

 private:
  JitLog log_;
  std::vector<ptx::Module> parts_;
  std::string result_;
};

}  // namespace cudaemu::device
