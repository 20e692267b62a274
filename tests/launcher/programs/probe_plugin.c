/* Prints what it is told of the global stores of `pattern`, and objects to one of them. */

#include <cudaemu/plugin.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static uint32_t subscribe(void* state, const char* kernel, const cudaemu_instruction* instruction) {
  const int is_wanted = strcmp(kernel, "pattern") == 0 && strncmp(instruction->opcode, "st.global", 9) == 0;
  return is_wanted ? CUDAEMU_ON_INSTRUCTION | CUDAEMU_ON_ACCESS : 0;
}

static void on_instruction(void* state, const cudaemu_warp* warp) {
  const cudaemu_host* host = state;
  uint64_t values[32];
  if (host->read_register(warp, "%none", values) || !host->read_register(warp, warp->instruction->sources[1], values))
    host->report_incomplete(host, "the registers are wrong");
  printf("block %u warp %u lanes %x line %u stores %" PRIu64, warp->block[0], warp->index, warp->lanes,
         warp->instruction->line, values[1]);
}

static void on_access(void* state, const cudaemu_warp* warp, const cudaemu_access* access) {
  const cudaemu_host* host = state;
  int before = -1;
  host->read_memory(warp, 1, access->addresses[1], &before, sizeof before);
  printf(" over %d at %#" PRIx64 "\n", before, access->addresses[1]);
  if (warp->index == 1) host->report_lane(warp, 3, CUDAEMU_ERROR, "odd-store", "a store that the probe dislikes");
}

static void on_exit(void* state) { printf("goodbye, %s\n", ((const cudaemu_host*)state)->arguments); }

#ifdef FROM_THE_FUTURE
#undef CUDAEMU_PLUGIN_VERSION
#define CUDAEMU_PLUGIN_VERSION 1000
#endif

CUDAEMU_PLUGIN(host, plugin) {
  plugin->state = (void*)host;
  plugin->flags = CUDAEMU_READS_REGISTERS;
  plugin->subscribe = subscribe;
  plugin->on_instruction = on_instruction;
  plugin->on_access = on_access;
  plugin->on_exit = on_exit;
  return NULL;
}
