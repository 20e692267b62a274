// The orderings, offsets and sizes that each of cuRAND's generators takes.
// expect: output
// flags: -lcurand -lcuda
#include <curand.h>

#include "probe.h"

int main() {
  unsigned* out = zeroed<unsigned>(4096);
  for (const int type : {101, 121, 141, 142, 161, 201, 203}) {
    for (const int ordering : {100, 101, 102, 103, 104, 201}) {
      curandGenerator_t g;
      curandCreateGenerator(&g, (curandRngType_t)type);
      const int set = curandSetGeneratorOrdering(g, (curandOrdering_t)ordering);
      if (type == CURAND_RNG_PSEUDO_MT19937) {  // It takes a CPU many seconds to seed.
        printf("type %d, ordering %d: set %d\n", type, ordering, set);
        continue;
      }
      const int bits = curandGenerate(g, out, 64);
      unsigned first;
      cudaMemcpy(&first, out, 4, cudaMemcpyDefault);
      const int offset = curandSetGeneratorOffset(g, 8), uniform = curandGenerateUniform(g, (float*)out, 7), seeds = curandGenerateSeeds(g);
      printf("type %d, ordering %d: set %d, generate %d, first %08x, offset %d, uniform %d, seeds %d\n", type, ordering, set, bits, first, offset, uniform, seeds);
      curandDestroyGenerator(g);
    }
    curandGenerator_t g;
    curandCreateGeneratorHost(&g, (curandRngType_t)type);
    printf("type %d on the host, dynamic: %d\n", type, curandSetGeneratorOrdering(g, CURAND_ORDERING_PSEUDO_DYNAMIC));
    curandDestroyGenerator(g);
  }
}
