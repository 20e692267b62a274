#include "emulator/host/stack_walk.h"

#include <link.h>
#include <pthread.h>
#include <unwind.h>

// The linker puts these at the two ends of this file's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start, __etext;

asm(R"(
  .pushsection .text
  .globl cudaemuCallOnStack
  .hidden cudaemuCallOnStack
  .type cudaemuCallOnStack, @function
cudaemuCallOnStack:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size cudaemuCallOnStack, . - cudaemuCallOnStack
  .popsection
)");

namespace cudaemu::emulator {
namespace {

constexpr unsigned kFramePointerNumber = 6;
constexpr unsigned kStackPointerNumber = 7;

/// From the innermost frame outward, while `visit` says to go on.
template <class Visit>
void walkStack(Visit visit) {
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* erased) {
        return _Unwind_GetIP(context) != 0 && (*static_cast<Visit*>(erased))(context) ? _URC_NO_REASON
                                                                                      : _URC_END_OF_STACK;
      },
      &visit);
}

}  // namespace

HostStack stackFrom(const char* call, const void* interrupted) {
  HostStack stack{call};
  const auto first = reinterpret_cast<uint64_t>(interrupted);
  if (first != 0) stack.returnAddresses[stack.depth++] = reinterpret_cast<void*>(first + 1);  // As if it had called.
  walkStack([&, hasBegun = first == 0](_Unwind_Context* context) mutable {
    const uint64_t address = _Unwind_GetIP(context);
    if (hasBegun && !isOwnCode(address)) stack.returnAddresses[stack.depth++] = reinterpret_cast<void*>(address);
    hasBegun |= address == first;
    return stack.depth < HostStack::kMaxFrames;
  });
  return stack;
}

HostRange stackOfThisThread() {
  thread_local const HostRange stack = [] {
    pthread_attr_t attributes;
    void* start = nullptr;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return HostRange{};
    pthread_attr_getstack(&attributes, &start, &size);
    pthread_attr_destroy(&attributes);
    return HostRange::of(start, size);
  }();
  return stack;
}

std::optional<uint64_t> HostFrame::dwarfRegister(unsigned number) const {
  if (number == kFramePointerNumber) return framePointer;
  return number == kStackPointerNumber ? std::optional(stackPointer) : std::nullopt;
}

std::optional<HostFrame> frameHolding(uint64_t address) {
  std::optional<HostFrame> frame;
  walkStack([&](_Unwind_Context* context) {
    // The unwinder gives the frame address of the callee, which is this function's stack pointer.
    const uint64_t bottom = _Unwind_GetCFA(context);
    if (bottom <= address) frame = {_Unwind_GetIP(context), bottom, _Unwind_GetGR(context, kFramePointerNumber)};
    if (bottom > address && frame) frame->top = bottom;
    return bottom <= address;
  });
  return frame && frame->top != 0 ? frame : std::nullopt;
}

bool isInLoadedFile(uint64_t address) {
  const auto holds = [](dl_phdr_info* file, size_t /*size*/, void* sought) {
    const uint64_t offset = *static_cast<uint64_t*>(sought) - file->dlpi_addr;
    return static_cast<int>(
        std::any_of(file->dlpi_phdr, file->dlpi_phdr + file->dlpi_phnum, [&](const Elf64_Phdr& segment) {
          return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
        }));
  };
  return dl_iterate_phdr(holds, &address) != 0;
}

bool isOwnCode(uint64_t address) {
  return address >= reinterpret_cast<uint64_t>(&__ehdr_start) && address < reinterpret_cast<uint64_t>(&__etext);
}

}  // namespace cudaemu::emulator
