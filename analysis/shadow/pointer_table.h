#pragma once

#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>

#include "emulator/tool/host.h"

namespace cudaemu::analysis {

/// Null pointers, one for each part of an allocation. It is a radix tree, so it costs only as much as is used of it,
/// and a small launch is as quick in a huge allocation as in a small one. Thread-safe.
template <class T>
class PointerTable {
 public:
  explicit PointerTable(size_t count) : roots_(nullptr, Release{(count / kWidth / kWidth + 1) * sizeof(Branch*)}) {
    const Release& size = roots_.get_deleter();
    void* zeros = size.isMapped() ? emulator::mapZeros(size.bytes) : std::calloc(1, size.bytes);
    if (zeros == nullptr) throw std::bad_alloc();
    roots_.reset(static_cast<Branch**>(zeros));
  }
  PointerTable(PointerTable&& other) noexcept
      : roots_(std::move(other.roots_)), newest_(other.newest_.exchange(nullptr)) {}
  ~PointerTable() {
    for (std::unique_ptr<Branch> branch(newest_); branch; branch.reset(branch->older)) {
      for (const Leaf* leaf : branch->leaves) delete leaf;
    }
  }

  T* find(size_t index) const {
    Branch* branch = load(roots_.get()[index / kWidth / kWidth]);
    Leaf* leaf = branch == nullptr ? nullptr : load(branch->leaves[index / kWidth % kWidth]);
    return leaf == nullptr ? nullptr : load((*leaf)[index % kWidth]);
  }

  /// Sets the pointer if it is `expected`. Gives what it is afterwards.
  T* replace(size_t index, T* expected, T* wanted) {
    Branch*& root = roots_.get()[index / kWidth / kWidth];
    if (Branch* made = makeIfNull(root)) made->older = newest_.exchange(made);
    Leaf*& leaf = load(root)->leaves[index / kWidth % kWidth];
    makeIfNull(leaf);
    return std::atomic_ref((*load(leaf))[index % kWidth]).compare_exchange_strong(expected, wanted) ? wanted : expected;
  }

 private:
  static constexpr size_t kWidth = 16;

  using Leaf = std::array<T*, kWidth>;
  struct Branch {
    std::array<Leaf*, kWidth> leaves;
    Branch* older;
  };
  struct Release {
    /// `calloc` would clear tables of up to 32 MB by hand.
    bool isMapped() const { return bytes > (128 << 10); }
    void operator()(Branch** roots) const {
      isMapped() ? emulator::unmapPages(static_cast<void*>(roots), bytes) : std::free(static_cast<void*>(roots));
    }

    size_t bytes;
  };

  template <class Node>
  static Node* load(Node*& slot) {
    return std::atomic_ref(slot).load(std::memory_order_acquire);
  }
  /// Gives the node only if it is new.
  template <class Node>
  static Node* makeIfNull(Node*& slot) {
    Node* found = load(slot);
    if (found != nullptr) return nullptr;
    auto made = std::make_unique<Node>();
    return std::atomic_ref(slot).compare_exchange_strong(found, made.get()) ? made.release() : nullptr;
  }

  std::unique_ptr<Branch*, Release> roots_;
  std::atomic<Branch*> newest_ = nullptr;  ///< The list owns the branches.
};

}  // namespace cudaemu::analysis
