#pragma once

#include <vector>

#include "ocelot_like/device/assembly.h"
#include "ocelot_like/device/context.h"
#include "ocelot_like/device/images.h"

namespace cudaemu::emulator {
class Kernel;
}  // namespace cudaemu::emulator

namespace cudaemu::ptx {
class LazyModule;
struct Module;
}  // namespace cudaemu::ptx

namespace cudaemu::device {

/// A kernel that the program can name, by its host stub or by this object's handle.
struct Function : Object {
  Function(Module& owner, std::string symbol) : module(owner), name(std::move(symbol)) {}

  static Function& of(const void* stubOrHandle);

  Module& module;
  const std::string name;
};

/// Where the options of a load ask for its messages. Of the other options, only a limit on registers means anything
/// here.
class JitLog {
 public:
  /// A run stays complete only if the image is broken, so that a GPU would refuse it too.
  /// `ForeignImages` decides for one that is sound, but for another device.
  enum class Run : uint8_t { Complete, Incomplete, Foreign };

  JitLog() = default;
  explicit JitLog(std::span<char> errors) : errors_(errors) {}
  JitLog(std::span<const cudaJitOption> options, std::span<void*> values);

  /// Tells the user too, as few programs print the log.
  [[noreturn]] void fail(cudaError_t error, std::string_view message, Run run) const;

  int registerCap = kMostRegisters;

 private:
  std::span<char> errors_;
  void** errorSize_ = nullptr;
};

/// The contents of a PTX, fatbin or cubin file. Fails if it cannot be read.
std::string readImage(const char* path);

/// Parses PTX, or the PTX in a fatbin or cubin. Fails as `Module` does.
std::vector<ptx::Module> parseImage(const void* image, const JitLog& log, bool& fusesMultiplyAdd);
/// Fails unless the result needs nothing more.
ptx::Module linkCompletely(std::vector<ptx::Module> parts, const JitLog& log);

/// Device code that loads as one: a source file's, a linked program's, or what the program hands over at run time.
class Module : public Object {
 public:
  /// What nvcc's constructors register. It is unpacked, parsed and linked only when something in it is used.
  /// `linked` has the machine code of the whole.
  Module(std::vector<const void*> fatbins, const void* linked) : fatbins_(std::move(fatbins)), linked_(linked) {}
  /// Reads and links an image at once. If it cannot, it fails through `log`. With no owner it is a library, which is
  /// for all contexts, and whose failure shows only when it is used.
  Module(const void* image, const JitLog& log, Context* owner);

  std::shared_ptr<const Assembly> assembly();

  /// Fails, and makes the run incomplete, if it holds no PTX that can be read. `wanted` names the kernel or variable.
  emulator::Image& imageOn(Context& where, const std::string& wanted);
  /// Fails with cudaErrorSymbolNotFound if there is none.
  Function& kernel(const std::string& name);
  std::vector<Function*> kernels();
  emulator::Allocation& variable(const std::string& name);
  void unload();

  // Registration does not start the emulator.
  void registerKernel(const void* hostStub, const char* name);
  void registerVariable(const void* hostShadow, const char* name);
  void registerManagedVariable(void** hostPointer, const char* name);
  /// Points the program's `__managed__` variables at their memory.
  void loadManagedVariables();

  Context* const context = nullptr;

 private:
  void load(const void* image, const JitLog& log);
  Function& functionNamed(const std::string& name);
  void adopt(std::shared_ptr<ptx::LazyModule> lazy);
  void parseRegistered(const std::string& wanted);

  std::vector<const void*> fatbins_;
  const void* linked_ = nullptr;
  cudaError_t failure_ = cudaSuccess;
  std::shared_ptr<const Assembly> assembly_;
  std::shared_ptr<const ptx::Module> code_;
  std::shared_ptr<ptx::LazyModule> lazy_;  ///< Null if `code_` has all its bodies.
  bool fusesMultiplyAdd_ = true;
  std::map<std::string, std::shared_ptr<Function>> functions_;
  std::vector<std::pair<void**, std::string>> managedPointers_;
  std::shared_ptr<emulator::Image> managedOwner_;  ///< All devices share its managed variables.
};

/// What nvcc's constructors have told us, by the addresses that the program names things with.
struct Registrations {
  struct Variable {
    Module* module;
    std::string name;
  };
  std::unordered_map<const void*, Function*> kernels;
  std::unordered_map<const void*, Variable> variables;
  std::atomic<unsigned> ptxVersion = 0;
};

/// Null if the image has none of that name. Fails, and makes the run incomplete, if its code cannot be read.
emulator::Kernel* prepareKernel(emulator::Image& image, const std::string& name);

/// The memory of a `__device__`, `__constant__` or `__managed__` variable on the current device.
emulator::Allocation& findSymbol(const void* hostShadow);

}  // namespace cudaemu::device
