#include "ocelot_like/cublas/routine.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "emulator/memory/allocation.h"
#include "ocelot_like/model/copies.h"
#include "ocelot_like/model/host_findings.h"
#include "ocelot_like/model/process.h"

namespace cudaemu::cublas {

using namespace model;

namespace {

constexpr size_t kMostArguments = 13;

std::string_view calledName() { return thisThread().call.name; }

[[noreturn]] void refuse(const HostBug& bug) {
  reportMisuse(bug);
  fail(cudaErrorInvalidValue);
}

/// "cublasSgemm" and "cublasIsamax" are 's'. "cublasScnrm2" takes 'c', and gives 's'.
Element elementOf(std::string_view name) {
  name.remove_prefix(std::string_view("cublas").size());
  const bool comesSecond = name[0] == 'I' || name.substr(2).starts_with("nrm2") || name.substr(2).starts_with("asum");
  return {static_cast<char>(std::tolower(name[comesSecond ? 1 : 0]))};
}

}  // namespace

Status statusOf(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return Status::Success;
    case cudaErrorNoDevice:
    case cudaErrorInitializationError: return Status::NotInitialized;
    case cudaErrorMemoryAllocation: return Status::AllocFailed;
    case cudaErrorInvalidValue: return Status::InvalidValue;
    case cudaErrorMapBufferObjectFailed: return Status::MappingError;
    case cudaErrorNotSupported: return Status::NotSupported;
    default: return Status::ExecutionFailed;
  }
}

std::shared_ptr<Library> libraryOf(void* handle) { return find<Library>(handle, cudaErrorInitializationError); }

Int::operator int() const {
  if (calledName().ends_with("_64") && !std::in_range<int>(bits))
    giveUp(fmt::format("{} is given a size beyond 32 bits, which is not supported", calledName()));
  return static_cast<int>(bits);
}

unsigned Element::bytes() const {
  switch (letter) {
    case 'i': return 1;
    case 's': return 4;
    case 'd':
    case 'c': return 8;
    case 'z': return 16;
    default: return 2;
  }
}

Argument::Argument(int number) { std::memcpy(value.data(), &number, sizeof number); }

void* findInOpenBlas(const std::string& symbol) {
  static void* const library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : dlsym(library, symbol.c_str());
  if (function == nullptr)
    giveUp(fmt::format("{} needs {} from libopenblas.so.0; install OpenBLAS", calledName(), symbol));
  return function;
}

Routine::Routine(void* handle)
    : library(libraryOf(handle)), stream(Stream::of(library->stream)), element(elementOf(calledName())) {}

Argument Routine::option(int value, std::string_view letters, const char* name) {
  if (static_cast<size_t>(value) >= letters.size()) refuse({fmt::format("is given {} as {}", value, name)});
  return letters[static_cast<size_t>(value)];
}

void Routine::requireSizes(std::initializer_list<int> sizes) {
  if (std::min(sizes) < 0) refuse({fmt::format("is given the size {}", std::min(sizes))});
}

Argument Routine::operand(const void* pointer, const char* name, emulator::Box box, uint64_t rowPitch,
                          uint64_t slicePitch, bool isWritten) {
  Argument argument;
  if (box.volume() == 0) return argument;
  const std::string role = fmt::format("argument {}", name);
  const emulator::Strided side = locate({pointer, rowPitch, slicePitch}, box, role.c_str(), isWritten, false);
  operands_.push_back({side, box, isWritten});
  argument.memory = side.bytes;
  argument.stride = static_cast<int64_t>(slicePitch);
  return argument;
}

Argument Routine::scalar(const void* pointer, const char* name, Element type) {
  if (library->pointerMode != 0) return operand(pointer, name, {type.bytes()}, 0, 0, false);
  const emulator::Strided side = locate({pointer}, {type.bytes()}, name, false, true);
  if (side.allocation != nullptr && !isHostVisible(side.allocation->kind))
    refuse({.what = fmt::format("is given device memory as {}", name), .hint = "set CUBLAS_POINTER_MODE_DEVICE"});
  Argument argument;
  std::memcpy(argument.value.data(), pointer, type.bytes());
  return argument;
}

Argument Routine::vector(const void* pointer, const char* name, int count, int increment, bool isWritten) {
  const auto length = static_cast<uint64_t>(std::clamp(count, 0, increment == 0 ? 1 : INT32_MAX));
  const uint64_t step = static_cast<uint64_t>(std::abs(int64_t{increment})) * element.bytes();
  const emulator::Box box =
      step == element.bytes() ? emulator::Box{length * step} : emulator::Box{element.bytes(), length};
  return operand(pointer, name, box, step, 0, isWritten);
}

Argument Routine::matrix(const void* pointer, const char* name, int rows, int columns, int leading, bool isWritten,
                         Batch batch) {
  requireSizes({rows, columns, batch.count});
  if (leading < std::max(1, rows)) {
    refuse({.what = fmt::format("is given {} as the leading dimension of {}, which has {} rows", leading, name, rows),
            .hint = "matrices are stored by columns, and the leading dimension counts the rows as stored, before any "
                    "transpose"});
  }
  const auto bytes = [&](int64_t count) { return static_cast<uint64_t>(count) * element.bytes(); };
  const auto depth = static_cast<uint64_t>(batch.stride == 0 ? std::min(batch.count, 1) : batch.count);
  return operand(pointer, name, {bytes(rows), static_cast<uint64_t>(columns), depth}, bytes(leading),
                 bytes(batch.stride), isWritten);
}

void Routine::blas(std::string_view routine, std::vector<Argument> arguments, int batchCount) {
  using P = void*;  // The caller clears the stack, so a routine ignores the arguments that it does not have.
  const auto function = reinterpret_cast<void (*)(P, P, P, P, P, P, P, P, P, P, P, P, P)>(
      findInOpenBlas(fmt::format("{}{}_", element.letter, routine)));
  run([=] {
    for (int batch = 0; batch < batchCount; ++batch) {
      std::array<P, kMostArguments> addresses{};
      std::ranges::transform(arguments, addresses.begin(), [&](const Argument& each) { return each.address(batch); });
      std::apply(function, addresses);
    }
  });
}

void Routine::run(std::function<void()> body) {
  const emulator::Device& device = stream->context.device;
  const auto guarded = [&device, operands = operands_, body = std::move(body)] {
    const auto isLive = [](const auto& operand) { return operand.side.allocation->accessible != 0; };
    if (device.fault() == emulator::FaultKind::None && std::ranges::all_of(operands, isLive)) body();
  };
  queued_ = stream->enqueue(LibraryWork{[&device, operands = operands_, guarded](const emulator::HostStack& site) {
    return std::make_shared<emulator::Computation>(site, device, operands, guarded);
  }});
}

void Routine::produce(void* result, unsigned bytes, const std::function<void(void*)>& body) {
  if (library->pointerMode != 0)
    return run([body, to = operand(result, "result", {bytes}, 0, 0, kWritten)] { body(to.address()); });
  stream->requireNoCapture();
  const emulator::Strided side = locate({result}, {bytes}, "result", true, true);
  if (side.allocation != nullptr && !isHostVisible(side.allocation->kind))
    refuse({.what = "is given device memory for its result", .hint = "set CUBLAS_POINTER_MODE_DEVICE"});
  run([=] { body(result); });
  waitFor(queued_);
  stream->context.settle();
}

}  // namespace cudaemu::cublas
