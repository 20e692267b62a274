// Names and lines for host addresses, from the DWARF of the running process.

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "analysis/common/names.h"
#include "analysis/source/host_module.h"
#include "analysis/source/python_stack.h"
#include "analysis/source/sites.h"

namespace cudaemu::analysis {
namespace {

std::string nameOf(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  const char* name = dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
  if (name == nullptr) name = dwarf_diename(&function);
  return name == nullptr ? "?" : functionName(name);
}

Dwarf_Word numberOf(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

std::string fullPath(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return {};
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  return file[0] == '/' || folder == nullptr ? file : std::string(folder) + '/' + file;
}

class Symboliser {
 public:
  Stack framesAt(Dwarf_Addr address) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, isNew] = known_.try_emplace(address);
    if (isNew) entry->second = lookUp(address);
    return entry->second;
  }

  void inspect(Dwarf_Addr address, const std::function<void(Dwfl_Module&)>& visit) {
    const std::scoped_lock lock(mutex_);
    if (Dwfl_Module* module = moduleAt(address)) visit(*module);
  }

 private:
  Dwfl_Module* moduleAt(Dwarf_Addr address) {
    if (Dwfl_Module* module = dwfl_addrmodule(process_, address)) return module;
    dwfl_report_begin(process_);  // It may have been loaded since the last look.
    dwfl_linux_proc_report(process_, getpid());
    dwfl_report_end(process_, nullptr, nullptr);
    return dwfl_addrmodule(process_, address);
  }

  Stack lookUp(Dwarf_Addr address) {
    Dwfl_Module* module = moduleAt(address);
    if (module == nullptr) return {};
    const char* path = dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
    if (std::string_view(path).find("/libcudaemu") != std::string_view::npos) return {};
    const char* symbol = dwfl_module_addrname(module, address);
    StackFrame frame{symbol == nullptr ? "?" : functionName(symbol)};
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = dwfl_module_addrdie(module, address, &bias);
    if (unit == nullptr) return {frame};
    int line = 0;
    frame.file =
        fullPath(*unit, dwfl_lineinfo(dwfl_module_getsrc(module, address), nullptr, &line, nullptr, nullptr, nullptr));
    frame.line = static_cast<uint32_t>(line);

    Stack stack;
    Dwarf_Die* scopes = nullptr;
    Dwarf_Die* nested = nullptr;
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(unit, &files, nullptr);
    const int depth = dwarf_getscopes(unit, address - bias, &scopes) > 0 ? dwarf_getscopes_die(scopes, &nested) : 0;
    for (int n = 0; n < depth; ++n) {
      if (dwarf_tag(&nested[n]) != DW_TAG_inlined_subroutine) continue;
      stack.push_back({nameOf(nested[n]), frame.file, frame.line});
      frame.file = fullPath(*unit, dwarf_filesrc(files, numberOf(nested[n], DW_AT_call_file), nullptr, nullptr));
      frame.line = static_cast<uint32_t>(numberOf(nested[n], DW_AT_call_line));
    }
    std::free(scopes);
    std::free(nested);
    stack.push_back(frame);
    return stack;
  }

  /// Separate debug files are not sought: elfutils would ask a debuginfod server for the system libraries'.
  static constexpr Dwfl_Callbacks kCallbacks{dwfl_linux_proc_find_elf, [](auto...) { return -1; }, nullptr, nullptr};

  std::mutex mutex_;
  Dwfl* process_ = dwfl_begin(&kCallbacks);
  std::map<Dwarf_Addr, Stack> known_;
};

Symboliser& symboliser() {
  static auto& only = *new Symboliser;  // Findings are made during exit too.
  return only;
}

/// Between Python and CUDA lie the interpreter and the bindings. Only code whose source is here can be the user's.
Stack joinedWithPython(Stack native, const Stack& python) {
  const auto isInterpreter = [](const StackFrame& frame) {
    return frame.function.starts_with("_Py") || frame.function.starts_with("PyObject_") ||
           frame.function.starts_with("cfunction_");
  };
  native.erase(std::ranges::find_if(native, isInterpreter), native.end());
  std::erase_if(native, [](const StackFrame& frame) {
    return frame.file.empty() ? frame.function == "?" : access(frame.file.c_str(), F_OK) != 0;
  });
  native.insert(native.end(), python.begin(), python.end());
  return native;
}

}  // namespace

void inspectHostModule(Dwarf_Addr address, const std::function<void(Dwfl_Module&)>& inspect) {
  symboliser().inspect(address, inspect);
}

Stack hostStack(const emulator::HostStack& stack) {
  Stack frames;
  for (void* returnAddress : stack.frames()) {
    if (const Stack python = pythonFramesOf(returnAddress); !python.empty())
      return joinedWithPython(std::move(frames), python);
    for (StackFrame& frame : symboliser().framesAt(reinterpret_cast<Dwarf_Addr>(returnAddress) - 1))
      frames.push_back(std::move(frame));
    if (!frames.empty() && frames.back().function == "main") break;
  }
  return frames;
}

}  // namespace cudaemu::analysis
