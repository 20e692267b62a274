#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "emulator/program/local_arrays.h"
#include "ptx/ir/ir.h"

namespace cudaemu::ptx {
class LazyModule;
}  // namespace cudaemu::ptx

namespace cudaemu::emulator {

class Device;
class Kernel;
struct Allocation;

struct ImageOptions {
  bool fuseMultiplyAdd = true;  ///< False under `-Xptxas -O0` or `--fmad=false`.
  /// Variables whose memory exists already, such as managed ones that another device loaded first.
  std::map<std::string, Allocation*, std::less<>> sharedVariables{};
  /// What owns the module, if its bodies are parsed only as kernels reach them.
  std::shared_ptr<ptx::LazyModule> lazy{};
};

/// A module loaded on a device: its variables have memory and its functions have addresses.
class Image : public std::enable_shared_from_this<Image> {
 public:
  /// Throws std::bad_alloc if the variables do not fit.
  Image(Device& device, std::shared_ptr<const ptx::Module> module, ImageOptions options = {});
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image();

  Device& device() const { return device_; }
  const ptx::Module& module() const { return *module_; }
  const std::shared_ptr<const ptx::Module>& sharedModule() const { return module_; }
  bool fusesMultiplyAdd() const { return options_.fuseMultiplyAdd && !module_->isDebugBuild(); }

  /// Prepares the kernel on first use. Null if there is none of that name. Throws ptx::SyntaxError if it reaches a body
  /// that cannot be parsed.
  Kernel* kernel(std::string_view name);
  Allocation* variable(std::string_view name) const;
  /// Null unless the variable is defined in global or constant memory.
  Allocation* allocationOf(const ptx::Variable& variable) const;

  uint64_t functionAddress(uint32_t index) const;
  /// The index of the function at `address`, or `ptx::kNone`.
  uint32_t functionAt(uint64_t address) const;
  /// Follows `.alias`.
  uint32_t definitionOf(uint32_t index) const;
  /// The device functions that an indirect call might reach. Only for a kernel that has one.
  const std::vector<uint32_t>& addressTakenFunctions() const { return *addressTaken_; }
  /// For a kernel that is being prepared.
  std::span<const LocalArray> localArraysOf(uint32_t index);

 private:
  void place(const ptx::Variable& variable);
  void initialise(const ptx::Variable& variable, const ptx::Function* owner);
  void findAddressTaken();
  void readReachable(uint32_t kernel);
  void release();

  Device& device_;
  std::shared_ptr<const ptx::Module> module_;
  ImageOptions options_;
  uint64_t codeBase_;
  std::unordered_map<const ptx::Variable*, Allocation*> allocations_;
  std::vector<Allocation*> owned_;
  std::optional<std::vector<uint32_t>> addressTaken_;
  std::mutex mutex_;
  std::optional<LocalArraysByFunction> localArrays_;
  std::map<std::string, std::unique_ptr<Kernel>, std::less<>> kernels_;
};

}  // namespace cudaemu::emulator
