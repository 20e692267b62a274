#pragma once

// Entry points that only lead to another, whatever its parameters.

/// Defines `name`. It runs the statements, which return the function to go on to with the same arguments.
#define CUDAEMU_FORWARD(name, ...)                                                           \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] void* choose_##name() { __VA_ARGS__; } \
  extern "C" [[gnu::naked, gnu::visibility("default")]] int name() {                         \
    asm("lea choose_" #name "(%rip), %rax; jmp cudaemu_forward");                            \
  }
