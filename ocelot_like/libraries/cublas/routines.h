#pragma once

#include "ocelot_like/libraries/cublas/families.h"

namespace cudaemu::cublas {

/// A matrix that is `rows` by `columns` after the operation of that name.
inline Argument& operated(Call& c, std::string_view name, std::string_view operation, int rows, int columns) {
  return c[operation] == CUBLAS_OP_N ? c.matrix(name, rows, columns) : c.matrix(name, columns, rows);
}

}  // namespace cudaemu::cublas
