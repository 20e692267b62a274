// The module's entry point: from a Plan to machine code, by way of the disk cache.

#include <llvm/ADT/StringExtras.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/TargetSelect.h>

#include <algorithm>

#include "emulator/host/cpu.h"
#include "emulator/jit/llvm/emitter.h"
#include "emulator/jit/llvm/tidy.h"

namespace cudaemu::emulator::jit {
namespace {

using llvm::Error;
using llvm::Expected;
using Object = std::unique_ptr<llvm::MemoryBuffer>;

constexpr uint64_t kCacheBytes = 256 << 20;
/// The code is already specialised and in vectors, so it needs only tidying.
constexpr llvm::StringRef kPipeline =
    "function(sroa,early-cse<memssa>,simplifycfg,sccp,instsimplify,adce,simplifycfg,sink)";

std::string digestOf(llvm::StringRef bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(bytes)));
}

/// Object files under the user's cache folder, each followed by its digest. Any failure is only a miss.
class DiskCache {
 public:
  explicit DiskCache(const std::string& key) {
    if (!llvm::sys::path::cache_directory(folder_)) return;
    llvm::sys::path::append(folder_, "cudaemu");
    path_ = (folder_ + "/llvmcache-" + key).str();  // `pruneCache` removes only names that begin so.
  }

  Object find() const {
    const auto file = llvm::MemoryBuffer::getFile(path_, false, false, true);
    if (!file) return nullptr;
    const llvm::StringRef whole = (*file)->getBuffer();
    const llvm::StringRef object = whole.drop_back(std::min(whole.size(), digestOf("").size()));
    return whole.ends_with(digestOf(object)) ? llvm::MemoryBuffer::getMemBufferCopy(object) : nullptr;
  }

  void keep(llvm::StringRef object) const {
    int descriptor = -1;
    llvm::SmallString<128> partial;
    if (path_.empty() || llvm::sys::fs::create_directories(folder_) ||
        llvm::sys::fs::createUniqueFile(path_ + "-%%%%%%", descriptor, partial))
      return;
    llvm::raw_fd_ostream file(descriptor, true);
    file << object << digestOf(object);
    file.close();
    if (file.has_error() || llvm::sys::fs::rename(partial, path_)) std::ignore = llvm::sys::fs::remove(partial);
    file.clear_error();
    llvm::CachePruningPolicy policy;
    policy.MaxSizeBytes = kCacheBytes;
    std::ignore = llvm::pruneCache(folder_, policy);
  }

 private:
  llvm::SmallString<128> folder_;
  std::string path_;
};

class Compiler {
 public:
  Error compile(const Plan& plan, std::span<const uint32_t> units, CompileOptions options, Compiled& result) {
    if (!linker_) {
      if (Error error = start()) return error;
    }
    llvm::LLVMContext context;
    llvm::Module module("kernel", context);
    module.setDataLayout(machine_->createDataLayout());
    const VectorTarget target(machine_->getTargetFeatureString(), options.mayUseAvx512);
    std::vector<std::string> names;
    for (const uint32_t unit : units) {
      llvm::Function* function = emitUnit(module, plan, unit, target.lanes);
      names.push_back(function == nullptr ? "" : function->getName().str());
    }
    for (llvm::Function& function : module) {
      if (!function.isDeclaration()) function.addFnAttr("target-features", target.features);
    }
    if (options.wantsIr) llvm::raw_string_ostream(result.ir) << module;
    Expected<Object> object = objectFor(module);
    if (!object) return object.takeError();
    auto library = linker_->createJITDylib(std::to_string(++libraries_));
    if (!library) return library.takeError();
    if (Error error = linker_->addObjectFile(*library, std::move(*object))) return error;
    for (const std::string& name : names) {
      auto address = name.empty() ? llvm::orc::ExecutorAddr() : linker_->lookup(*library, name);
      if (!address) return address.takeError();
      result.regions.push_back(address->toPtr<Region>());
    }
    return Error::success();
  }

 private:
  Error start() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // It takes an eighth of the time, and a CPU that runs out of order gains nothing from it.
    if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup("post-RA-scheduler"))
      option->addOccurrence(0, option->ArgStr, "false");
    auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
    if (!host) return host.takeError();
    host->setCodeModel(llvm::CodeModel::Small).setRelocationModel(llvm::Reloc::PIC_);
    if (Error error = host->createTargetMachine().moveInto(machine_)) return error;
    if (Error error = llvm::orc::LLJITBuilder()
                          .setJITTargetMachineBuilder(*host)
                          .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                          .create()
                          .moveInto(linker_))
      return error;
    linker_->getExecutionSession().setErrorReporter(llvm::consumeError);
    return Error::success();
  }

  /// The IR holds all that shaped the code, so with the compiler's settings it is the key.
  Expected<Object> objectFor(llvm::Module& module) {
    std::string key = (LLVM_VERSION_STRING + kPipeline + kTidyingVersion + machine_->getTargetCPU() +
                       machine_->getTargetFeatureString())
                          .str();
    std::string complaints;
    llvm::raw_string_ostream stream(complaints);
    if (llvm::verifyModule(module, &stream))
      return llvm::createStringError(std::errc::invalid_argument, "invalid IR: %.300s", complaints.c_str());
    llvm::raw_string_ostream keyStream(key);
    llvm::WriteBitcodeToFile(module, keyStream);
    const DiskCache cache(digestOf(key));
    if (Object object = cache.find()) return object;
    if (Error error = optimise(module)) return error;
    Expected<Object> object = llvm::orc::SimpleCompiler(*machine_)(module);
    if (object) cache.keep((*object)->getBuffer());
    return object;
  }

  Error optimise(llvm::Module& module) {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager components;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine_.get());
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(components);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, components, modules);
    llvm::ModulePassManager passes;
    if (Error error = builder.parsePassPipeline(passes, kPipeline)) return error;
    passes.run(module, modules);
    for (llvm::Function& function : module) {
      if (function.isDeclaration()) continue;
      sinkIntoRareBlocks(function, functions);
      splitLongBlocks(function);
    }
    return Error::success();
  }

  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::orc::LLJIT> linker_;
  unsigned libraries_ = 0;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void cudaemuCompile(const Plan& plan, std::span<const uint32_t> units,
                                                              CompileOptions options, Compiled& result) {
  static Compiler& compiler = *new Compiler;
  if (Error error = compiler.compile(plan, units, options, result)) result.error = llvm::toString(std::move(error));
}

/// The process may exit while a kernel is being compiled, so LLVM's static objects must never be destroyed.
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) { return 0; }

}  // namespace cudaemu::emulator::jit
