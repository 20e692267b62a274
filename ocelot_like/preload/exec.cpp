// glibc starts every program through one of three functions: `execl`, `execvp`, `posix_spawn`, `system` and `popen` all
// end in `execve`. They call it directly, so no symbol can be interposed, but a jump at its start leads here.
//
// This runs after `vfork`, on the small stack of `posix_spawn`, and in signal handlers. So it never uses the heap.

#include "ocelot_like/preload/exec.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include "ocelot_like/device/exit.h"
#include "ocelot_like/loader/interpose.h"
#include "ocelot_like/run/environment.h"

namespace cudaemu::preload {
namespace {

using Words = const char* const*;

/// A program that has this in its environment is started as it is.
constexpr const char* kLeaveAloneVariable = "CUDAEMU_LEAVE_ALONE";

std::span<const char* const> spanOf(Words words) {
  size_t count = 0;
  while (words != nullptr && words[count] != nullptr) ++count;
  return {words, count};
}

bool sets(const char* entry, std::string_view name) {
  return std::strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=';
}

/// Null if it is not set. The loader takes the last of several.
const char* valueIn(Words environment, std::string_view name) {
  const char* value = nullptr;
  for (const char* entry : spanOf(environment)) value = sets(entry, name) ? entry + name.size() + 1 : value;
  return value;
}

/// An environment, with what it lacks of the run's variables put back.
class RunEnvironment {
 public:
  explicit RunEnvironment(Words given) {
    const char* test = std::getenv(run::kTestVariable);  // Of the run's variables, only this changes.
    const auto forEachMissing = [&](auto visit) {
      const bool lacksTest = test != nullptr && valueIn(given, run::kTestVariable) == nullptr;
      if (lacksTest) visit(run::kTestVariable, test, "");
      for (const auto& [name, value, isList] : run::runVariables()) {
        if (lacksTest && std::strcmp(name, run::kTestVariable) == 0) continue;
        const char* own = valueIn(given, name);
        if (own == nullptr || (isList && std::strstr(own, value.c_str()) == nullptr))
          visit(name, value.c_str(), own == nullptr ? "" : own);
      }
    };
    size_t slots = spanOf(given).size() + 1;
    forEachMissing([&](const char* name, const char* value, const char* rest) {
      ++slots;
      size_ += std::strlen(name) + std::strlen(value) + std::strlen(rest) + sizeof "=:";
    });
    size_ += slots * sizeof(char*);
    // After `vfork`, a mapping stays in the parent.
    void* room = size_ <= sizeof near_
                     ? near_.data()
                     : mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return;
    entries = static_cast<const char**>(room);
    const char** end = std::ranges::copy(spanOf(given), entries).out;
    char* text = reinterpret_cast<char*>(entries + slots);
    forEachMissing([&](const char* name, const char* value, const char* rest) {
      end = std::remove_if(entries, end, [&](const char* entry) { return sets(entry, name); });
      *end++ = text;
      for (const char* part : {name, "=", value, *rest == 0 ? "" : ":", rest}) text = stpcpy(text, part);
      ++text;
    });
    *end = nullptr;
  }
  RunEnvironment(const RunEnvironment&) = delete;
  RunEnvironment& operator=(const RunEnvironment&) = delete;
  ~RunEnvironment() {
    if (entries != nullptr && entries != near_.data()) munmap(entries, size_);
  }

  const char** entries = nullptr;  ///< Null if there is no memory.

 private:
  size_t size_ = 0;
  std::array<const char*, 1024> near_;
};

int callKernel(int folder, const char* path, Words arguments, Words environment, int flags) {
  return static_cast<int>(folder == AT_FDCWD && flags == 0
                              ? syscall(SYS_execve, path, arguments, environment)
                              : syscall(SYS_execveat, folder, path, arguments, environment, flags));
}

int executeAt(int folder, const char* path, Words arguments, Words environment, int flags) {
  // A search of PATH comes here for each of its folders.
  struct stat file{};
  if (fstatat(folder, path, &file, flags & AT_EMPTY_PATH) != 0 || !S_ISREG(file.st_mode) || (file.st_mode & 0111) == 0)
    return callKernel(folder, path, arguments, environment, flags);
  device::concludeBeforeExec();
  const char* libraries = run::runVariable(run::kLibrariesVariable);
  if (libraries == nullptr || valueIn(environment, kLeaveAloneVariable) != nullptr)
    return callKernel(folder, path, arguments, environment, flags);

  const RunEnvironment mended(environment);
  if (mended.entries == nullptr) return -1;
  std::array<char, PATH_MAX> program{};
  if (folder == AT_FDCWD || path[0] == '/') {
    fmt::format_to_n(program.data(), PATH_MAX - 1, "{}{}", std::strchr(path, '/') == nullptr ? "./" : "", path);
  } else {
    fmt::format_to_n(program.data(), PATH_MAX - 1, "/proc/self/fd/{}{}{}", folder, *path == 0 ? "" : "/", path);
  }
  if (!loader::ElfFile(program.data()).isStaticCudaProgram())
    return callKernel(folder, path, arguments, mended.entries, flags);
  // A launcher refuses it, and tells the run.
  std::array<char, PATH_MAX> launcher{};
  fmt::format_to_n(launcher.data(), PATH_MAX - 1, "{}/../bin/cudaemu", libraries);
  const std::array<const char*, 5> command{launcher.data(), "run", "--quiet", program.data(), nullptr};
  return callKernel(AT_FDCWD, launcher.data(), command.data(), mended.entries, 0);
}

int execute(const char* path, Words arguments, Words environment) {
  return executeAt(AT_FDCWD, path, arguments, environment, 0);
}

int executeOpenFile(int file, Words arguments, Words environment) {
  return executeAt(file, "", arguments, environment, AT_EMPTY_PATH);
}

}  // namespace

bool followExec() {
  run::runVariables();
  // `dlsym` could find another library's wrapper, and `dlopen` leaves what LeakSanitizer takes for a leak.
  const link_map* libc = _r_debug.r_map;
  while (libc != nullptr && std::string_view(basename(libc->l_name)) != LIBC_SO) libc = libc->l_next;
  if (libc == nullptr) return false;
  int found = 0;  // Before glibc 2.34 there is no `execveat`.
  int diverted = 0;
  loader::ElfFile(libc->l_name).forEachFunction(SHT_DYNSYM, [&](std::string_view name, const Elf64_Sym& symbol) {
    const auto take = [&](auto* ours) {
      ++found;
      diverted += loader::divert(reinterpret_cast<void*>(libc->l_addr + symbol.st_value), reinterpret_cast<void*>(ours))
                      ? 1
                      : 0;
    };
    if (name == "execve") take(execute);
    if (name == "fexecve") take(executeOpenFile);
    if (name == "execveat") take(executeAt);
  });
  return found >= 2 && diverted == found;
}

}  // namespace cudaemu::preload
