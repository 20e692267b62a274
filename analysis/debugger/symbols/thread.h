#pragma once

#include "analysis/debugger/expressions/value.h"
#include "analysis/debugger/symbols/symbols.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {

/// A module's symbols, applied to the code that one kernel runs.
class KernelMap {
 public:
  KernelMap(const emulator::Kernel& mapped, Symbols& known) : kernel(mapped), symbols(known) {}

  const CodeMap& of(const emulator::Routine& routine);
  /// Whether the kernel has this shared variable.
  bool uses(const ptx::Variable& variable);

  const emulator::Kernel& kernel;
  Symbols& symbols;

 private:
  std::map<const emulator::Routine*, CodeMap> maps_;
  std::optional<std::set<const ptx::Variable*>> used_;
};

/// One frame of a backtrace. Inlined calls share a `frame`.
struct Level {
  const emulator::Frame* frame;
  const emulator::Site* site;
  uint32_t position;
  const CodeMap* map;
  const Place* place;

  /// Whether the two are one call, perhaps at different moments.
  bool isSameCall(const Level& other) const { return map == other.map && place->instance == other.place->instance; }
};

/// How many levels remain without the innermost ones that lie in the toolkit's headers. If all do, all remain.
inline size_t ownLevels(const std::vector<Level>& stack) {
  size_t count = stack.size();
  while (count > 0 && stack[count - 1].place->isSystem) --count;
  return count == 0 ? stack.size() : count;
}

/// A live thread that stands still: its stack, variables, registers and memory.
class Thread : public Context {
 public:
  /// `running` is the instruction of the warp's running split, if it has one.
  Thread(KernelMap& kernel, Types& arena, emulator::WarpView& owner, unsigned number, const emulator::Site* running);

  std::optional<Value> find(const std::string& name) override;
  std::string explainUnknown(const std::string& name) override;
  const Type* findType(const std::string& name) override;
  void read(uint64_t address, std::span<char> bytes) override;
  void write(uint64_t address, std::span<const char> bytes) override;
  void writeRegister(uint64_t id, uint64_t bits) override;

  const Level& level() const { return stack[selected]; }
  /// Those in scope at the selected level, innermost first.
  std::vector<const Variable*> variables();
  Value valueOf(const Variable& variable);
  Value registerValue(ptx::RegisterId id);
  /// All that `find` knows, but for registers.
  std::vector<std::string> names();
  /// Says what other flags would add here. Empty if nothing.
  std::string lack() const;
  /// What the thread is about to return, at a `ret`.
  std::optional<Value> result();

  emulator::WarpView& warp;
  unsigned lane;                           ///< May be changed to another of `peers`.
  emulator::Mask peers = 0;                ///< The lanes that stand with it.
  const emulator::Split* split = nullptr;  ///< Null if it is running.
  std::vector<Level> stack;                ///< Outermost first.
  size_t selected = 0;

 private:
  const Scope* scope();
  const Variable* variableNamed(const std::string& name);
  std::optional<Value> builtIn(const std::string& name);
  std::optional<Value> memberOfThis(const std::string& name);
  std::optional<Value> enumerator(const std::string& name) const;
  std::optional<Value> sharedOfCallers(const std::string& name);
  Value atSymbol(const Variable& variable, const Location& location);
  std::optional<ptx::RegisterId> copyOfParameter(uint32_t variable, uint64_t size) const;
  std::byte* byteAt(uint64_t address, size_t size);
  std::byte* slotOf(ptx::RegisterId id) const;

  KernelMap& kernel_;
};

}  // namespace cudaemu::analysis::debugger
