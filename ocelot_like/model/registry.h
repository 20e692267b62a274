#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "emulator/code/image.h"
#include "ocelot_like/model/context.h"

namespace cudaemu::model {

/// The device code of one source file. It is unpacked and parsed only when something in it is used.
class FatBinary {
 public:
  explicit FatBinary(const void* fatbin) : fatbin_(fatbin) {}

  /// Fails, and makes the run incomplete, if it holds no PTX that can be read. `wanted` names the kernel or variable.
  emulator::Image& imageOn(Context& context, const char* wanted);

 private:
  void parse(const char* wanted);

  const void* fatbin_;
  std::mutex mutex_;
  std::shared_ptr<const ptx::Module> module_;
  emulator::ImageOptions options_;
  std::map<int, std::shared_ptr<emulator::Image>> images_;
};

/// What the program's constructors registered. This is cheap, and does not start the emulator.
class Registry {
 public:
  struct Symbol {
    FatBinary* binary;
    const char* name;
  };

  static Registry& get();

  FatBinary& addBinary(const void* fatbin);
  void addSymbol(const void* hostAddress, Symbol symbol);
  /// Fails with `error` if nothing was registered at that address.
  Symbol find(const void* hostAddress, cudaError_t error);

 private:
  std::mutex mutex_;
  std::deque<FatBinary> binaries_;
  std::unordered_map<const void*, Symbol> symbols_;
};

}  // namespace cudaemu::model
