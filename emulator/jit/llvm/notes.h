#pragma once

#include "emulator/jit/access_form.h"
#include "emulator/jit/llvm/emitter.h"

namespace cudaemu::emulator::jit {

/// Accesses that follow one another at even steps, and so can share a note: a warp's loads of shared memory, or one
/// thread's adjacent elements of global memory.
struct Repeats {
  std::vector<uint32_t> positions;  ///< Of those after the first.
  int32_t step = 0;
};
/// `later` are the accesses after `position` through the same address, which are known to be valid.
Repeats repeatsOf(const Plan& plan, uint32_t position, const AccessForm& form, std::span<const uint32_t> later);

/// Tells a trial's screen of a valid access, before it is made: it has what a write replaces saved, and writes the
/// notes. `BlockScreen::take` is its plain twin, which it calls for the rarer cases.
class NoteEmitter {
 public:
  /// Calls the `AccessHook` at that offset in the context, for this access or for one so many bytes further.
  using CallHook = llvm::function_ref<llvm::Value*(size_t hook, int64_t further)>;

  /// `allocation` and its `base` are for global memory.
  NoteEmitter(Emitter& emitter, const AccessForm& form, const Value& address, llvm::Value* base,
              llvm::Value* allocation, CallHook callHook);

  /// Whether the notes are inline, which `Repeats` need.
  bool isInline() const { return pieces_ != 0; }
  void emit(const Repeats& repeats);

 private:
  bool writesGlobal() const { return form_.place == Place::Global && form_.action != AccessForm::Action::Load; }
  llvm::Value* field(size_t offset) { return e_.at(e_.contextPointer(offsetof(Context, notebooks)), offset); }
  /// Generic.
  llvm::Value* addressOf(unsigned lane);
  int64_t strideFrom(unsigned lane) const;
  void requireHook(size_t hook, int64_t further = 0);
  void makeRoom(llvm::Value* next, size_t notebook, llvm::function_ref<void()> afterwards);
  llvm::Value* isSaved(llvm::Value* address);
  void save(int64_t further = 0);
  void appendNotes(const Repeats& repeats);
  llvm::Value* keyOf(llvm::Value* address);
  llvm::Value* newWord(llvm::Value* key);
  llvm::Value* openWord(llvm::Value* address);
  void addToWord(llvm::Value* address, llvm::Value* bytes, uint32_t site, int64_t further);
  void noteThread(const Repeats& repeats);

  Emitter& e_;
  Builder& b_;
  const AccessForm& form_;
  const Value& address_;
  llvm::Value* base_;
  llvm::Value* allocation_;
  CallHook callHook_;
  const uint8_t sort_;
  unsigned pieces_ = 0;  ///< Equal parts of the warp, each with evenly spaced addresses. 0 if that takes too many.
};

}  // namespace cudaemu::emulator::jit
