// The library that NVTX_INJECTION64_PATH names. Children inherit that variable, so this is not libcudaemu.so itself: in
// a child that does not run on the emulator, it must do nothing.

#include <dlfcn.h>

extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtxExtension(void* extension) {
  void* library = dlopen("libcudaemu.so", RTLD_LAZY | RTLD_NOLOAD);
  void* attach = library == nullptr ? nullptr : dlsym(library, "cudaemuAttachToNvtx");
  return attach == nullptr ? 0 : reinterpret_cast<int (*)(void*)>(attach)(extension);
}
