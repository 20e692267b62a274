/* A cudaemu plugin: one set-associative cache with LRU replacement, in front of global memory. It is empty at the start
 * of each launch. Its arguments are "KILOBYTES WAYS LINE_BYTES", by default "32 4 128". */

#include <cudaemu/plugin.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An instruction draws a warning if all of its lanes always miss, and at least this often. */
enum { kSuspicious = 4096 };

typedef struct {
  const cudaemu_host* host;
  uint64_t sets, ways, line_bytes;
} Geometry;

typedef struct {
  uint64_t requests, hits, misses;
} Outcomes;

typedef struct {
  uint64_t* lines;    /* By set, the most recently used first. No valid address lies in line 0. */
  Outcomes* outcomes; /* By instruction. */
} Cache;

static int touch(const Geometry* geometry, Cache* cache, uint64_t line) {
  uint64_t* set = cache->lines + line % geometry->sets * geometry->ways;
  uint64_t way = 0;
  while (way + 1 < geometry->ways && set[way] != line) ++way;
  const int is_hit = set[way] == line;
  memmove(set + 1, set, way * sizeof *set);
  set[0] = line;
  return is_hit;
}

static uint32_t subscribe(void* state, const char* kernel, const cudaemu_instruction* instruction) {
  (void)state, (void)kernel;
  const int touches_memory = (instruction->effects & (CUDAEMU_READS_MEMORY | CUDAEMU_WRITES_MEMORY)) != 0;
  return touches_memory ? CUDAEMU_ON_ACCESS : 0;
}

static void on_launch_begin(void* state, cudaemu_launch* launch) {
  const Geometry* geometry = state;
  const size_t lines = geometry->sets * geometry->ways;
  Cache* cache = calloc(1, sizeof(Cache) + lines * sizeof(uint64_t) + launch->instruction_count * sizeof(Outcomes));
  if (cache == NULL) {
    geometry->host->report_incomplete(geometry->host, "there is no memory for a cache of that size");
    return;
  }
  cache->lines = (uint64_t*)(cache + 1);
  cache->outcomes = (Outcomes*)(cache->lines + lines);
  launch->state = cache;
}

static void on_access(void* state, const cudaemu_warp* warp, const cudaemu_access* access) {
  const Geometry* geometry = state;
  Cache* cache = warp->launch->state;
  if (cache == NULL || access->space != CUDAEMU_GLOBAL) return;
  Outcomes* outcomes = &cache->outcomes[warp->instruction->index];
  ++outcomes->requests;
  uint64_t previous = 0; /* Neighbouring lanes in one line look it up once. */
  for (uint32_t lane = 0; lane < 32; ++lane) {
    if ((warp->lanes >> lane & 1) == 0) continue;
    const uint64_t last = (access->addresses[lane] + access->size - 1) / geometry->line_bytes;
    for (uint64_t line = access->addresses[lane] / geometry->line_bytes; line <= last; previous = line++) {
      if (line != previous) ++*(touch(geometry, cache, line) ? &outcomes->hits : &outcomes->misses);
    }
  }
}

static void on_launch_end(void* state, cudaemu_launch* launch) {
  const Geometry* geometry = state;
  Cache* cache = launch->state;
  if (cache == NULL) return;
  uint64_t hits = 0, misses = 0;
  for (uint32_t index = 0; index < launch->instruction_count; ++index) {
    const Outcomes outcomes = cache->outcomes[index];
    hits += outcomes.hits;
    misses += outcomes.misses;
    if (outcomes.misses >= kSuspicious && outcomes.misses == 32 * outcomes.requests) {
      geometry->host->report_launch(launch, launch->instructions[index], CUDAEMU_WARNING, "cache-thrashing",
                                    "every lane of an access misses the cache");
    }
  }
  fprintf(stderr, "cache: launch %" PRIu64 ", %s: %" PRIu64 " hits, %" PRIu64 " misses\n", launch->number,
          launch->kernel, hits, misses);
  free(cache);
}

CUDAEMU_PLUGIN(host, plugin) {
  unsigned kilobytes = 32, ways = 4, line_bytes = 128;
  const int is_read =
      host->arguments[0] == 0 || sscanf(host->arguments, "%u %u %u", &kilobytes, &ways, &line_bytes) == 3;
  if (!is_read || ways == 0 || line_bytes == 0 || kilobytes * UINT64_C(1024) < (uint64_t)ways * line_bytes)
    return "its arguments are KILOBYTES WAYS LINE_BYTES, and the cache must hold at least one set";
  Geometry* geometry = malloc(sizeof *geometry);
  if (geometry == NULL) return "there is no memory";
  *geometry = (Geometry){host, kilobytes * UINT64_C(1024) / ways / line_bytes, ways, line_bytes};
  plugin->state = geometry;
  plugin->subscribe = subscribe;
  plugin->on_launch_begin = on_launch_begin;
  plugin->on_access = on_access;
  plugin->on_launch_end = on_launch_end;
  return NULL;
}
