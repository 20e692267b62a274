// Most clients release the GIL around a CUDA call, and to take it back could deadlock with their locks or ours. So this
// reads CPython's frames directly, as its own fault handler does. That is safe for the calling thread: its frames
// change only when it runs them, and they keep their code objects alive, whose names and line tables are immutable.

#include "analysis/source/python_stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <sstream>
#include <unordered_set>
#include <utility>

#include "analysis/common/python_files.h"

// These are null outside Python. None of them needs the GIL.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] const char* Py_GetVersion();
[[gnu::weak, gnu::visibility("default")]] int Py_IsInitialized();
[[gnu::weak, gnu::visibility("default")]] const char* PyGILState_GetThisThreadState();
[[gnu::weak, gnu::visibility("default")]] int PyCode_Addr2Line(const char* code, int offset);
[[gnu::weak, gnu::visibility("default")]] extern const char PyCode_Type;
}

namespace cudaemu::analysis {
namespace {

using PyPointer = const char*;

constexpr int kAbsent = -1;

/// The offsets of fields, from the headers of each version.
struct PythonLayout {
  int minorVersion;
  int cFrame;        ///< In the thread's state.
  int currentFrame;  ///< In that, or else in the thread's state.
  // In a frame:
  int previous;
  int code;
  int position;  ///< A pointer into the bytecode, or else an index.
  // In a code object:
  int bytecode;
  int file;  ///< The function's name follows.
  // The sizes of a string's header:
  int asciiHeader;
  int unicodeHeader;
};

constexpr std::array kPythonLayouts{
    PythonLayout{10, kAbsent, 24, 24, 32, 96, kAbsent, 104, 48, 72},
    PythonLayout{11, 56, 8, 48, 32, 56, 184, 112, 48, 72},
    PythonLayout{12, 56, 0, 8, 0, 56, 192, 112, 40, 56},
    PythonLayout{13, kAbsent, 72, 8, 0, 56, 200, 112, 40, 56},
    PythonLayout{14, kAbsent, 72, 8, 0, 56, 208, 112, 40, 56},
    PythonLayout{15, kAbsent, 72, 8, 0, 56, 208, 112, 40, 56},
};

/// Null unless it is a final release that has the GIL.
const PythonLayout* findPythonLayout() {
  if (Py_GetVersion == nullptr || PyGILState_GetThisThreadState == nullptr || PyCode_Addr2Line == nullptr) return {};
  const char* version = Py_GetVersion();
  int minor = 0;
  char afterNumber = 0;
  if (std::sscanf(version, "3.%d.%*d%c", &minor, &afterNumber) != 2 || (afterNumber != ' ' && afterNumber != '+') ||
      std::strstr(version, "free-threading") != nullptr)
    return {};
  const auto* layout = std::ranges::find(kPythonLayouts, minor, &PythonLayout::minorVersion);
  return layout == kPythonLayouts.end() ? nullptr : layout;
}

template <class T = PyPointer>
T fieldAt(PyPointer object, ptrdiff_t offset) {
  T value{};
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

/// As UTF-8. The bytes of a path that are not UTF-8 come back as they were.
void appendString(std::string& text, PyPointer string, const PythonLayout& layout) {
  struct State {
    uint32_t interned : 2, bytesEach : 3, isCompact : 1, isAscii : 1;
  };
  const auto length = fieldAt<ptrdiff_t>(string, 16);
  const auto state = fieldAt<State>(string, 32);
  if (state.isCompact == 0) return;
  if (state.isAscii != 0) return void(text.append(string + layout.asciiHeader, static_cast<size_t>(length)));
  for (ptrdiff_t n = 0; n < length; ++n) {
    char32_t code = 0;
    std::memcpy(&code, string + layout.unicodeHeader + n * state.bytesEach, state.bytesEach);
    if (code >= 0xdc80 && code <= 0xdcff) {
      text += static_cast<char>(code);
    } else {
      boost::locale::utf::utf_traits<char>::encode(code, std::back_inserter(text));
    }
  }
}

/// Null for the frames with which the interpreter marks its own calls.
PyPointer codeOf(PyPointer frame, const PythonLayout& layout) {
  constexpr uintptr_t kTags = 3;
  const PyPointer tagged = fieldAt(frame, layout.code);
  const PyPointer code = tagged - (reinterpret_cast<uintptr_t>(tagged) & kTags);
  return code != nullptr && fieldAt(code, 8) == &PyCode_Type ? code : nullptr;
}

int lineOf(PyPointer frame, PyPointer code, const PythonLayout& layout) {
  const ptrdiff_t offset = layout.bytecode == kAbsent ? ptrdiff_t{2} * fieldAt<int>(frame, layout.position)
                                                      : fieldAt(frame, layout.position) - (code + layout.bytecode);
  return std::max(PyCode_Addr2Line(code, static_cast<int>(offset)), 0);
}

/// torch.compile writes modules with hashes for names, and makes each kernel's launcher from a string.
bool isOfCompiledGraph(std::string_view file, std::string_view function) {
  const std::string_view name = file.substr(file.rfind('/') + 1);
  const bool isHash =
      name.size() == 55 && name[0] == 'c' && file.ends_with(fmt::format("/{}/{}", name.substr(1, 2), name));
  return isHash || (file == "<string>" && function == "launcher");
}

/// The file, the function and the line of each frame, each ended by a zero. It has the user's first few frames, and the
/// first few of the libraries that the innermost of those has called.
void writeFrames(std::string& text, PyPointer thread, const PythonLayout& layout) {
  constexpr unsigned kMostWalked = 200;
  constexpr unsigned kMostOfUser = 6;
  constexpr unsigned kMostOfLibraries = 4;
  std::string function;
  PyPointer frame = fieldAt(layout.cFrame == kAbsent ? thread : fieldAt(thread, layout.cFrame), layout.currentFrame);
  for (unsigned walked = 0, ofUser = 0, ofLibraries = 0;
       frame != nullptr && walked < kMostWalked && ofUser < kMostOfUser;
       ++walked, frame = fieldAt(frame, layout.previous)) {
    const PyPointer code = codeOf(frame, layout);
    if (code == nullptr) continue;
    const size_t start = text.size();
    appendString(text, fieldAt(code, layout.file), layout);
    const std::string_view file = std::string_view(text).substr(start);
    function.clear();
    appendString(function, fieldAt(code, layout.file + 8), layout);
    const bool isLeftOut = file.find("/cudaemu/python/") != std::string_view::npos || file == "<shim>" ||
                           isOfCompiledGraph(file, function);
    const bool isUsers = !isLeftOut && !isPythonLibrary(file);
    if (isLeftOut || (!isUsers && (ofUser != 0 || ofLibraries == kMostOfLibraries))) {
      text.resize(start);
      continue;
    }
    ++(isUsers ? ofUser : ofLibraries);
    text += '\0' + function + '\0' + std::to_string(lineOf(frame, code, layout)) + '\0';
  }
}

}  // namespace

void addPythonFrames(emulator::HostStack& stack) {
  if (Py_IsInitialized == nullptr || Py_IsInitialized() == 0) return;
  static const PythonLayout* const kLayout = findPythonLayout();
  const PyPointer thread = kLayout == nullptr ? nullptr : PyGILState_GetThisThreadState();
  if (thread == nullptr) return;
  // This may touch a page that the host check has closed, whose handler comes here too.
  static constinit thread_local bool isReading = false;
  if (std::exchange(isReading, true)) return;
  const std::unique_ptr<bool, void (*)(bool*)> reading(&isReading, [](bool* flag) { *flag = false; });
  std::string text;
  writeFrames(text, thread, *kLayout);
  if (text.empty()) return;

  static constinit std::mutex mutex;
  static auto& seen = *new std::unordered_set<std::string>;  // Findings are made during exit too.
  const std::scoped_lock lock(mutex);
  const auto kept = reinterpret_cast<uintptr_t>(&*seen.insert(std::move(text)).first);
  if (stack.depth < emulator::HostStack::kMaxFrames) ++stack.depth;
  stack.returnAddresses[stack.depth - 1] = reinterpret_cast<void*>(~kept);  // No code has a negative address.
}

Stack pythonFramesOf(const void* entry) {
  if (reinterpret_cast<intptr_t>(entry) >= 0) return {};
  std::istringstream text(*reinterpret_cast<const std::string*>(~reinterpret_cast<uintptr_t>(entry)));
  Stack frames;
  for (std::string file, function, line;
       std::getline(text, file, '\0') && std::getline(text, function, '\0') && std::getline(text, line, '\0');)
    frames.push_back({function, file, static_cast<uint32_t>(std::strtoul(line.c_str(), nullptr, 10))});
  return frames;
}

}  // namespace cudaemu::analysis
