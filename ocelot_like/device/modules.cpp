#include "ocelot_like/device/modules.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "analysis/common/names.h"
#include "analysis/findings/collector.h"
#include "emulator/memory/allocation.h"
#include "emulator/program/image.h"
#include "ocelot_like/config/configuration.h"
#include "ocelot_like/config/files.h"
#include "ocelot_like/device/capture.h"
#include "ocelot_like/device/gpu.h"
#include "ocelot_like/device/grid_barrier.h"
#include "ocelot_like/device/occupancy.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/toolkit.h"
#include "ocelot_like/loader/elf_file.h"
#include "ocelot_like/run/outcome.h"
#include "ptx/containers/fatbin.h"
#include "ptx/ir/error.h"
#include "ptx/parser/parser.h"
#include "ptx/passes/link.h"

namespace cudaemu::device {
namespace {

using Run = JitLog::Run;

constexpr unsigned kNewestPtx = 90;
constexpr const char* kNoPtx =
    "the program holds only GPU machine code for it; build with -arch=sm_90 or with `cudaemu nvcc`, which keep the PTX";

std::vector<std::string> ptxInFatbin(const void* fatbin, bool& fusesMultiplyAdd) {
  const std::vector<ptx::FatbinEntry> entries = entriesOf(fatbin);
  const ptx::FatbinEntry* chosen = ptx::choose(entries, ptx::FatbinEntry::Kind::Ptx, gpu().architecture());
  for (const std::string_view option : {"-O0", "fmad false", "fmad=false"}) {
    if (chosen != nullptr && chosen->assemblerOptions.find(option) != std::string_view::npos) fusesMultiplyAdd = false;
  }
  return loader::ptxIn(entries, gpu().architecture());
}

std::string whyNotLoadable(const ptx::Module& header) {
  return loader::whyNotLoadable(ptx::Target::of(header.targets), gpu().architecture());
}

/// PTX that is `packed` came beside machine code, which a GPU might have run in its place.
template <class Parse>
auto parseText(std::string text, bool isPacked, const JitLog& log, Parse parse) {
  const Run ifInvalid = isPacked ? Run::Incomplete : Run::Complete;
  if (text.find(".version") == std::string::npos)
    log.fail(cudaErrorInvalidKernelImage, "this is not PTX, a fatbin or a cubin", ifInvalid);
  try {
    const ptx::Module header = ptx::parseHeader(text);
    if (const std::string why = whyNotLoadable(header); !why.empty())
      log.fail(isPacked ? cudaErrorNoKernelImageForDevice : cudaErrorInvalidPtx, why, Run::Incomplete);
    if (header.version / 10 > kNewestPtx / 10)
      log.fail(cudaErrorUnsupportedPtxVersion, "the PTX version is too new", ifInvalid);
    return parse(std::move(text));
  } catch (const ptx::InvalidPtx& error) {
    log.fail(cudaErrorInvalidPtx, fmt::format("its PTX is broken at {}", error.what()), ifInvalid);
  } catch (const ptx::SyntaxError& error) {
    log.fail(cudaErrorInvalidPtx, fmt::format("its PTX cannot be read at {}", error.what()), Run::Incomplete);
  } catch (const ptx::Error& error) {
    log.fail(cudaErrorInvalidKernelImage, error.what(), Run::Incomplete);
  }
}

ptx::Module linked(std::vector<ptx::Module> parts) {
  return parts.size() == 1 ? std::move(parts[0]) : ptx::link(std::move(parts));
}

/// The linker and the debugger need every body.
bool mayParseLazily(std::span<const std::string> texts) { return texts.size() == 1 && !configuration().debug; }

struct Texts {
  std::vector<std::string> all{};
  bool arePacked;
};

Texts textsIn(const void* image, const JitLog& log, bool& fusesMultiplyAdd) {
  using Kind = ImageView::Kind;
  const auto [kind, bytes] = ImageView::at(image);
  Texts texts{.arePacked = kind != Kind::Text};
  try {
    if (kind == Kind::Fatbin) texts.all = ptxInFatbin(bytes.data(), fusesMultiplyAdd);
    if (kind == Kind::Elf) texts.all = loader::ptxInCubin(bytes);
    if (kind == Kind::Text) texts.all.emplace_back(bytes);
  } catch (const ptx::Error& error) {
    log.fail(cudaErrorInvalidKernelImage, error.what(), Run::Incomplete);
  }
  if (texts.all.empty()) {
    giveUp("cannot load a module that holds only GPU machine code; compile it to PTX, or with -lineinfo",
           cudaErrorNoKernelImageForDevice);
  }
  const auto usesGridBarrier = [](const std::string& text) {
    return memmem(text.data(), text.size(), kGridHandleFunction.data(), kGridHandleFunction.size()) != nullptr;
  };
  if (std::ranges::any_of(texts.all, usesGridBarrier)) texts.all.emplace_back(kGridBarrierPtx);
  return texts;
}

std::vector<ptx::Module> parseWhole(Texts texts, const JitLog& log) {
  std::vector<ptx::Module> parts;
  for (std::string& text : texts.all) parts.push_back(parseText(std::move(text), texts.arePacked, log, ptx::parse));
  return parts;
}

void requireResolved(std::string_view unresolved, const JitLog& log) {
  if (!unresolved.empty())
    log.fail(cudaErrorUnknown, fmt::format("unresolved extern function '{}'", unresolved), Run::Complete);
}

}  // namespace

JitLog::JitLog(std::span<const cudaJitOption> options, std::span<void*> values) {
  const auto valueOf = [&](cudaJitOption option) {
    const auto found = std::ranges::find(options, option);
    return found == options.end() ? nullptr : &values[static_cast<size_t>(found - options.begin())];
  };
  const auto emptied = [&](cudaJitOption bufferOption, void** size) -> std::span<char> {
    void** buffer = valueOf(bufferOption);
    if (buffer == nullptr || *buffer == nullptr || size == nullptr) return {};
    const std::span text(static_cast<char*>(*buffer), static_cast<unsigned>(reinterpret_cast<uintptr_t>(*size)));
    if (!text.empty()) text[0] = 0;
    *size = nullptr;
    return text;
  };
  emptied(cudaJitInfoLogBuffer, valueOf(cudaJitInfoLogBufferSizeBytes));
  errorSize_ = valueOf(cudaJitErrorLogBufferSizeBytes);
  errors_ = emptied(cudaJitErrorLogBuffer, errorSize_);
  const auto numberOf = [&](cudaJitOption option) {
    return valueOf(option) == nullptr ? 0 : static_cast<unsigned>(reinterpret_cast<uintptr_t>(*valueOf(option)));
  };
  if (const unsigned threads = numberOf(cudaJitThreadsPerBlock)) registerCap = registersFor(threads);
  if (const unsigned most = numberOf(cudaJitMaxRegisters))
    registerCap = static_cast<int>(std::min<unsigned>(most, kMostRegisters));
}

void JitLog::fail(cudaError_t error, std::string_view message, Run run) const {
  const std::string said = fmt::format("cannot load a module: {}", message);
  if (run == Run::Incomplete) {
    collector().addIncomplete(said);
  } else {
    std::istringstream lines("note: " + said);
    for (std::string line; std::getline(lines, line);) run::say(line);
  }
  if (run == Run::Foreign) state().foreignImages.noteRefusal(said);
  if (!errors_.empty()) {
    const size_t size = message.copy(errors_.data(), errors_.size() - 1);
    errors_[size] = 0;
    setIfAsked(errorSize_, reinterpret_cast<void*>(size));
  }
  device::fail(error);
}

std::string readImage(const char* path) {
  try {
    std::string image = config::readFile(&at(path));
    require(image.size() < 16 || ptx::fatbinSize(image.data()) <= image.size(), cudaErrorInvalidKernelImage);
    return image;
  } catch (const config::Error&) {
    fail(cudaErrorFileNotFound);
  }
}

Function& Function::of(const void* stubOrHandle) {
  const auto& kernels = state().registrations.kernels;
  if (const auto found = kernels.find(stubOrHandle); found != kernels.end()) return *found->second;
  const auto function = tryFind<Function>(stubOrHandle);
  require(function != nullptr,
          stubOrHandle == nullptr ? cudaErrorInvalidDeviceFunction : cudaErrorInvalidResourceHandle);
  return *function;
}

std::vector<ptx::Module> parseImage(const void* image, const JitLog& log, bool& fusesMultiplyAdd) {
  return parseWhole(textsIn(image, log, fusesMultiplyAdd), log);
}

ptx::Module linkCompletely(std::vector<ptx::Module> parts, const JitLog& log) {
  try {
    ptx::Module whole = linked(std::move(parts));
    requireResolved(findUnresolved(whole), log);
    return whole;
  } catch (const ptx::Error& error) {
    log.fail(cudaErrorUnknown, error.what(), Run::Complete);
  }
}

Module::Module(const void* image, const JitLog& log, Context* owner) : context(owner) {
  const ImageView view = ImageView::at(image);
  try {
    requireLoadable(view, log, true);
    load(image, log);
    assembly_ = std::make_shared<const Assembly>(image, log.registerCap);
    state().foreignImages.noteLoad();
  } catch (const Failure& failure) {
    if (owner != nullptr) throw;
    failure_ = failure.error;
  }
}

std::shared_ptr<const Assembly> Module::assembly() {
  if (!assembly_) assembly_ = std::make_shared<const Assembly>(linked_);
  return assembly_;
}

void Module::load(const void* image, const JitLog& log) {
  Texts texts = textsIn(image, log, fusesMultiplyAdd_);
  if (!mayParseLazily(texts.all)) {
    code_ = std::make_shared<const ptx::Module>(linkCompletely(parseWhole(std::move(texts), log), log));
    return;
  }
  adopt(parseText(std::move(texts.all[0]), texts.arePacked, log, [&](std::string text) {
    // No compiler has vouched for plain text, and a GPU would refuse it now for an error in any body.
    const bool isChecked = !texts.arePacked && text.size() <= kLargestCheckedText;
    auto lazy = std::make_shared<ptx::LazyModule>(std::move(text));
    if (isChecked || declaresUnresolved(lazy->module())) {
      lazy->forEachFunction(
          [&](const ptx::Function& function) { requireResolved(findUnresolved(lazy->module(), function), log); });
    }
    return lazy;
  }));
}

void Module::adopt(std::shared_ptr<ptx::LazyModule> lazy) {
  code_ = {lazy, &lazy->module()};
  lazy_ = std::move(lazy);
}

void Module::parseRegistered(const std::string& wanted) {
  require(failure_ == cudaSuccess, failure_);
  const auto cannotLoad = [&](cudaError_t error, std::string_view why) {
    giveUp(fmt::format("cannot load {}: {}", analysis::demangle(wanted), why), error);
  };
  try {
    std::vector<std::string> texts;
    for (const void* fatbin : fatbins_) {
      for (std::string& text : ptxInFatbin(fatbin, fusesMultiplyAdd_)) {
        if (loader::isDeviceRuntime(text)) continue;
        if (const std::string why = whyNotLoadable(ptx::parseHeader(text)); !why.empty())
          cannotLoad(cudaErrorNoKernelImageForDevice, why);
        texts.push_back(std::move(text));
      }
    }
    if (texts.empty()) cannotLoad(cudaErrorNoKernelImageForDevice, kNoPtx);
    if (mayParseLazily(texts)) return adopt(std::make_shared<ptx::LazyModule>(std::move(texts[0])));
    std::vector<ptx::Module> parts;
    std::ranges::transform(texts, std::back_inserter(parts), ptx::parse);
    code_ = std::make_shared<const ptx::Module>(linked(std::move(parts)));
  } catch (const ptx::SyntaxError& error) {
    cannotLoad(cudaErrorInvalidPtx, fmt::format("its PTX cannot be read at {}", error.what()));
  } catch (const ptx::Error& error) {
    cannotLoad(cudaErrorInvalidKernelImage, error.what());
  }
}

emulator::Image& Module::imageOn(Context& where, const std::string& wanted) {
  if (const auto loaded = where.images.find(this); loaded != where.images.end()) return *loaded->second;
  if (!code_) parseRegistered(wanted);
  emulator::ImageOptions options{.fuseMultiplyAdd = fusesMultiplyAdd_, .lazy = lazy_};
  for (const ptx::Variable& variable : code_->variables) {
    if (variable.managed && managedOwner_)
      options.sharedVariables[variable.name] = managedOwner_->variable(variable.name);
  }
  const auto image = std::make_shared<emulator::Image>(where.device, code_, std::move(options));
  if (!managedOwner_ && std::ranges::any_of(code_->variables, &ptx::Variable::managed)) {
    managedOwner_ = image;
    for (const auto& [pointer, name] : managedPointers_) {
      if (const emulator::Allocation* memory = image->variable(name))
        registerVariable(*pointer = reinterpret_cast<void*>(memory->base), name.c_str());
    }
  }
  return *(where.images[this] = image);
}

Function& Module::functionNamed(const std::string& name) {
  std::shared_ptr<Function>& function = functions_[name];
  if (!function) function = std::make_shared<Function>(*this, name);
  return *function;
}

Function& Module::kernel(const std::string& name) {
  if (!code_) parseRegistered(name);
  const ptx::Function* code = code_->findFunction(name);
  require(code != nullptr && code->isKernel && code->hasBody, cudaErrorSymbolNotFound);
  return functionNamed(name);
}

std::vector<Function*> Module::kernels() {
  if (!code_) parseRegistered("a module");
  std::vector<Function*> all;
  for (const ptx::Function& code : code_->functions) {
    if (code.isKernel && code.hasBody) all.push_back(&functionNamed(code.name));
  }
  return all;
}

emulator::Allocation& Module::variable(const std::string& name) {
  emulator::Allocation* memory = imageOn(context != nullptr ? *context : Context::current(), name).variable(name);
  require(memory != nullptr, cudaErrorSymbolNotFound);
  return *memory;
}

void Module::unload() {
  require(fatbins_.empty(), cudaErrorNotPermitted);
  Capture::requireNoneForbids();
  if (context != nullptr) waitFor(context->join());
  for (Context* each : Context::all()) {
    each->images.erase(this);
    for (const auto& [name, function] : functions_) each->kernels.erase(function.get());
  }
  retire();
}

void Module::registerKernel(const void* hostStub, const char* name) {
  state().registrations.kernels[hostStub] = &functionNamed(name);
}

void Module::registerVariable(const void* hostShadow, const char* name) {
  state().registrations.variables[hostShadow] = {this, name};
}

void Module::registerManagedVariable(void** hostPointer, const char* name) {
  managedPointers_.emplace_back(hostPointer, name);
  registerVariable(static_cast<const void*>(hostPointer), name);
}

void Module::loadManagedVariables() {
  if (!managedPointers_.empty() && !managedOwner_) imageOn(Context::current(), managedPointers_[0].second);
}

emulator::Kernel* prepareKernel(emulator::Image& image, const std::string& name) try {
  return image.kernel(name);
} catch (const ptx::SyntaxError& error) {
  giveUp(fmt::format("cannot load {}: its PTX cannot be read at {}", analysis::demangle(name), error.what()),
         cudaErrorInvalidPtx);
}

emulator::Allocation& findSymbol(const void* hostShadow) {
  const auto& variables = state().registrations.variables;
  const auto found = variables.find(hostShadow);
  require(found != variables.end(), cudaErrorInvalidSymbol);
  const auto [module, name] = found->second;
  emulator::Allocation* memory = module->imageOn(Context::current(), name).variable(name);
  require(memory != nullptr, cudaErrorInvalidSymbol);
  return *memory;
}

void noteToolkitOf(const void* fatbin) {
  std::atomic<unsigned>& version = state().registrations.ptxVersion;
  if (version != 0) return;
  try {
    for (const ptx::FatbinEntry& entry : entriesOf(fatbin)) {
      if (entry.kind == ptx::FatbinEntry::Kind::Ptx) version = entry.version;
    }
  } catch (const ptx::Error&) {  // The first use of the fatbin reports it.
  }
}

bool isBuiltWithCuda12() {
  const unsigned version = state().registrations.ptxVersion;
  return version != 0 && version < 90;
}

}  // namespace cudaemu::device
