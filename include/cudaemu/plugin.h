/* The interface between cudaemu and a user's own tool. It is C99, and a plugin links with nothing of cudaemu's.
 *
 * A plugin keeps working in later releases: these structures only gain members at their ends, and cudaemu allocates
 * them all. A pointer that a callback is given lasts for that call, unless its comment says more. */

#ifndef CUDAEMU_PLUGIN_H
#define CUDAEMU_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It rises whenever this file gains something. cudaemu refuses a plugin that was built with a later one than its own.
 */
#define CUDAEMU_PLUGIN_VERSION 1

/* Bits of `cudaemu_instruction.effects`. */
enum { CUDAEMU_READS_MEMORY = 1, CUDAEMU_WRITES_MEMORY = 2, CUDAEMU_JUMPS = 4 };
/* Bits that `subscribe` returns. */
enum { CUDAEMU_ON_INSTRUCTION = 1, CUDAEMU_ON_ACCESS = 2 };
/* Bits of `cudaemu_plugin.flags`. */
enum {
  CUDAEMU_READS_REGISTERS = 1, /* It calls `read_register`. Kernels are then only interpreted. */
  CUDAEMU_THREAD_SAFE = 2      /* Its callbacks may run at once on several threads. Otherwise they take turns. */
};
enum { CUDAEMU_GLOBAL, CUDAEMU_SHARED, CUDAEMU_LOCAL, CUDAEMU_PARAM, CUDAEMU_CONSTANT };
enum { CUDAEMU_LOAD, CUDAEMU_STORE, CUDAEMU_ATOMIC, CUDAEMU_REDUCTION };
enum { CUDAEMU_WARNING, CUDAEMU_ERROR };

/* One PTX instruction of a kernel, or of a function that the kernel calls. */
typedef struct cudaemu_instruction {
  uint32_t index; /* Within its kernel, from 0. The same in every launch. */
  uint32_t effects;
  const char* opcode; /* With its suffixes: "ld.global.f32". */
  const char* text;   /* With its operands. */
  const char* function;
  const char* file; /* Empty without -lineinfo. */
  uint32_t line;
  /* The names of the registers that it reads and writes, such as "%r5". Each list ends with a null pointer. */
  const char* const* sources;
  const char* const* destinations;
} cudaemu_instruction;

/* It lasts from `on_launch_begin` to `on_launch_end`, and so do its instructions. Launches may overlap. */
typedef struct cudaemu_launch {
  void* state;        /* The plugin's own; null at first. */
  uint64_t number;    /* Counts the process's launches from 1. */
  uint64_t stream;    /* 0 is the default stream. */
  const char* kernel; /* Its signature: "scale(float*, int)". */
  const char* symbol;
  uint32_t grid[3];
  uint32_t block[3];
  uint64_t shared_bytes;
  uint32_t instruction_count;
  const cudaemu_instruction* const* instructions; /* By index. */
} cudaemu_launch;

/* A warp at an instruction. Bit n of a mask stands for lane n. */
typedef struct cudaemu_warp {
  const cudaemu_launch* launch;
  const cudaemu_instruction* instruction;
  uint32_t block[3];
  uint32_t index;  /* Within its block. */
  uint32_t active; /* The lanes that stand at the instruction. */
  uint32_t lanes;  /* Those of them that execute it, or that make this access. */
} cudaemu_warp;

/* The valid part of an access that falls in one allocation or variable. An instruction may make several. */
typedef struct cudaemu_access {
  uint32_t space;         /* CUDAEMU_GLOBAL... */
  uint32_t kind;          /* CUDAEMU_LOAD... */
  uint32_t size;          /* Bytes for each lane. */
  uint64_t addresses[32]; /* Generic, by lane; 0 for a lane that takes no part. */
} cudaemu_access;

/* What cudaemu offers. It lasts as long as the process. */
typedef struct cudaemu_host {
  uint32_t version;      /* cudaemu's own CUDAEMU_PLUGIN_VERSION. */
  const char* arguments; /* From the plugin's entry in `trace.plugins`. */
  /* Gives the low 64 bits of a register of the running function, as they are before the instruction. Returns 0 if there
   * is no such register, or the plugin lacks CUDAEMU_READS_REGISTERS. */
  int (*read_register)(const cudaemu_warp* warp, const char* name, uint64_t values[32]);
  /* Reads at a generic address as `lane` would. Returns 0 if that is not valid memory. */
  int (*read_memory)(const cudaemu_warp* warp, uint32_t lane, uint64_t address, void* bytes, size_t size);
  /* Each raises a finding, which reports and the exit status treat like any other. Those of one `kind` at one source
   * line are one finding, with the first `message` and a count. `instruction` may be null. */
  void (*report_lane)(const cudaemu_warp* warp, uint32_t lane, int severity, const char* kind, const char* message);
  void (*report_launch)(const cudaemu_launch* launch, const cudaemu_instruction* instruction, int severity,
                        const char* kind, const char* message);
  /* Makes the run incomplete: the plugin could not do its work. */
  void (*report_incomplete)(const struct cudaemu_host* host, const char* reason);
} cudaemu_host;

/* What a plugin fills in. It starts as zeros, and any callback may stay null. None may call CUDA or throw. */
typedef struct cudaemu_plugin {
  void* state; /* Passed to each callback. */
  uint32_t flags;
  /* Which of the next two it wants for an instruction; the rest cost nothing. It may be asked again, and must give the
   * same answer. If it is null, they are called for every instruction. */
  uint32_t (*subscribe)(void* state, const char* kernel, const cudaemu_instruction* instruction);
  /* Both come before the instruction takes effect. */
  void (*on_instruction)(void* state, const cudaemu_warp* warp);
  void (*on_access)(void* state, const cudaemu_warp* warp, const cudaemu_access* access);
  void (*on_launch_begin)(void* state, cudaemu_launch* launch);
  void (*on_launch_end)(void* state, cudaemu_launch* launch);
  /* The program exits. A C++ plugin's static objects may be gone by then, so keep what it needs in `state`. */
  void (*on_exit)(void* state);
} cudaemu_plugin;

#define CUDAEMU_PLUGIN_EXPORT __attribute__((visibility("default")))
CUDAEMU_PLUGIN_EXPORT uint32_t cudaemu_plugin_version(void);
CUDAEMU_PLUGIN_EXPORT const char* cudaemu_plugin_init(const cudaemu_host* host, cudaemu_plugin* plugin);

/* Begins the definition of a plugin's entry, which runs once in each process, at its first CUDA call. The body returns
 * null, or a message that ends the run as a configuration error. */
#define CUDAEMU_PLUGIN(host, plugin)                                       \
  uint32_t cudaemu_plugin_version(void) { return CUDAEMU_PLUGIN_VERSION; } \
  const char* cudaemu_plugin_init(const cudaemu_host* host, cudaemu_plugin* plugin)

#ifdef __cplusplus
}
#endif

#endif
