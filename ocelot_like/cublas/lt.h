#pragma once

#include "ocelot_like/cublas/handles.h"

// cuBLASLt. Its handle is cuBLAS's, and the called name says which kind of descriptor is meant.

namespace cudaemu::cublas::lt {

struct Heuristic;

/// The values are a layout's type, rows, columns and leading dimension, or a product's compute and scale types.
Status createDescriptor(void** descriptor, int first, uint64_t second, uint64_t third, int64_t fourth);
Status initDescriptor(void* descriptor, size_t size, int first, uint64_t second, uint64_t third, int64_t fourth);
Status destroyDescriptor(void* descriptor);
Status setAttribute(void* descriptor, int attribute, const void* value, size_t size);
Status getAttribute(void* descriptor, int attribute, void* value, size_t size, size_t* written);

Status getHeuristic(void* handle, void* product, void* a, void* b, void* c, void* d, void* preference, int wanted,
                    Heuristic* results, int* count);
Status checkAlgorithm(void* handle, void* product, void* a, void* b, void* c, void* d, const void* algorithm,
                      Heuristic* result);
Status matmul(void* handle, void* product, const void* alpha, const void* a, void* aLayout, const void* b,
              void* bLayout, const void* beta, const void* c, void* cLayout, void* d, void* dLayout,
              const void* algorithm, void* workspace, size_t workspaceSize, cudaStream_t stream);

}  // namespace cudaemu::cublas::lt
