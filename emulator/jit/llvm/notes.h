#pragma once

#include "emulator/jit/bundle.h"
#include "emulator/jit/llvm/emitter.h"
#include "emulator/memory/allocation.h"
#include "emulator/tool/screen.h"

namespace cudaemu::emulator::jit {

/// Tells a trial's screen of a valid access, before it is made: it has what a write replaces saved, and writes the
/// notes. `BlockScreen::take` is its plain twin.
class NoteEmitter {
 public:
  /// `allocation` and its `base` are for global memory.
  NoteEmitter(Emitter& emitter, const AccessForm& form, const Value& address, llvm::Value* base,
              llvm::Value* allocation);

  /// In shared memory it must be.
  bool isSpaced() const { return pieces_ != 0; }
  /// `later` are the access's companions that have no note yet. Gives those for which its own notes stand too.
  std::vector<uint32_t> emit(std::span<const uint32_t> later);

 private:
  llvm::Value* field(size_t offset) { return e_.at(e_.contextPointer(offsetof(Context, notebooks)), offset); }
  /// Generic.
  llvm::Value* addressOf(unsigned lane, int64_t displacement);
  int64_t strideFrom(unsigned lane) const;
  int64_t widestBundle() const;
  Note plainNote() const;
  void unless(Premise premise, llvm::function_ref<void()> emit);
  void write(llvm::Value* place, Note note, llvm::Value* address, llvm::Value* lanes);
  void call(size_t hook, llvm::Value* note, Often often);
  void makeRoom(llvm::Value* next, size_t notebook, llvm::function_ref<void()> afterwards);
  llvm::Value* areSaved(llvm::Value* address, int64_t first, int64_t last);

  // By warp.
  void noteRuns(const Bundle& bundle);
  void appendSpaced(Note note, int64_t displacement);
  void appendListed(Note note, int64_t displacement);

  // By thread.
  llvm::Value* keyOf(llvm::Value* address);
  llvm::Value* newWord(llvm::Value* key);
  llvm::Value* openWord(llvm::Value* address);
  void prepareWord(llvm::Value* address);
  void addToWord(llvm::Value* address, const Bundle& bundle, llvm::function_ref<llvm::Value*(llvm::Value*)> shifted);
  void noteThread(const Bundle& bundle);

  Emitter& e_;
  Builder& b_;
  const AccessForm& form_;
  const Value& address_;
  llvm::Value* base_;
  llvm::Value* allocation_;
  const uint8_t sort_;
  unsigned pieces_ = 0;  ///< Equal parts of the warp, each with evenly spaced addresses. 0 if that takes too many.
};

}  // namespace cudaemu::emulator::jit
