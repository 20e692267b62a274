// The offsets hold each row's count, where they should hold running sums.
// expect: out-of-bounds
// says: Element 2 of the offsets is 1, after 2
// flags: -lcusparse
#include <cusparse.h>

#include "arrays.h"

int main() {
  cusparseHandle_t handle;
  cusparseCreate(&handle);
  cusparseXcsr2coo(handle, upload<int>({0, 2, 1, 2}), 5, 3, allocate<int>(5), CUSPARSE_INDEX_BASE_ZERO);  // FAULT
  cudaDeviceSynchronize();
}
