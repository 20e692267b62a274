#include "ocelot_like/process/blas.h"

#include "ocelot_like/process/library_folder.h"

namespace cudaemu::process {
namespace {

struct Blas {
  void* library;
  const char* prefix;
};

/// pip puts SciPy's build beside our own package.
Blas loadBlas() {
  const std::filesystem::path wheels = libraryFolder() / "../../scipy_openblas32/lib/libscipy_openblas.so";
  if (void* library = dlopen(wheels.c_str(), RTLD_NOW | RTLD_LOCAL)) return {library, "scipy_"};
  return {dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL), ""};
}

}  // namespace

void* findBlasRoutine(const std::string& name) {
  static const Blas kBlas = loadBlas();
  return kBlas.library == nullptr ? nullptr : dlsym(kBlas.library, (kBlas.prefix + name).c_str());
}

}  // namespace cudaemu::process
