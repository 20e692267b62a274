// Wraps a program's main, and compiles a function with the LLVM that it is linked with, before main and after.
// It declares what it needs of LLVM's C API, which is the same in every version.
#include <stdint.h>
#include <string.h>

void LLVMInitializeX86TargetInfo(void), LLVMInitializeX86Target(void), LLVMInitializeX86TargetMC(void);
void LLVMInitializeX86AsmPrinter(void), LLVMLinkInMCJIT(void);
void* LLVMContextCreate(void);
void* LLVMCreateMemoryBufferWithMemoryRangeCopy(const char* data, size_t size, const char* name);
int LLVMParseIRInContext(void* context, void* buffer, void** module, char** error);
int LLVMCreateJITCompilerForModule(void** engine, void* module, unsigned level, char** error);
uint64_t LLVMGetFunctionAddress(void* engine, const char* name);
int __real_main(int argc, char** argv);

static int works(void) {
  const char* text = "define i32 @triple(i32 %x) {\n %y = mul i32 %x, 3\n ret i32 %y\n}";
  void* buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "triple");
  void *module, *engine;
  char* error;
  if (LLVMParseIRInContext(LLVMContextCreate(), buffer, &module, &error)) return 0;
  if (LLVMCreateJITCompilerForModule(&engine, module, 2, &error)) return 0;
  return ((int (*)(int))LLVMGetFunctionAddress(engine, "triple"))(14) == 42;
}

int __wrap_main(int argc, char** argv) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMLinkInMCJIT();
  return works() && __real_main(argc, argv) == 0 && works() ? 0 : 1;
}
