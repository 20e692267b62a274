#pragma once

#include <functional>

#include "emulator/program/device.h"
#include "emulator/scheduling/operation.h"

namespace cudaemu::emulator {

/// The size of a copy or fill: `depth` slices of `height` rows of `width` bytes.
struct Box {
  uint64_t width = 0;
  uint64_t height = 1;
  uint64_t depth = 1;

  uint64_t rows() const { return height * depth; }
  uint64_t volume() const { return width * rows(); }
};

/// One side of a copy or fill, which the caller has found valid.
struct Strided {
  std::byte* bytes = nullptr;
  Allocation* allocation = nullptr;  ///< Null for pageable host memory.
  uint64_t rowPitch = 0;
  uint64_t slicePitch = 0;

  std::byte* row(const Box& box, uint64_t n) const {
    return bytes + n / box.height * slicePitch + n % box.height * rowPitch;
  }
  /// From the first byte touched to just past the last.
  uint64_t span(const Box& box) const {
    return box.volume() == 0 ? 0 : (box.depth - 1) * slicePitch + (box.height - 1) * rowPitch + box.width;
  }
};

/// Work on the bytes of a box, which workers share in pieces when it is large.
class Transfer : public Operation {
 public:
  bool hasBegun() const { return next_ != 0; }

  const Strided to;
  const Box box;

 protected:
  Transfer(Kind which, const HostStack& from, const Device& device, Strided destination, Box size)
      : Operation(which, from), to(destination), box(size), device_(device) {}
  virtual void transfer(uint64_t row, uint64_t offset, uint64_t size) = 0;
  unsigned parallelism() const override;

 private:
  bool isBrief() const override;
  Progress work() override;

  const Device& device_;
  std::atomic<uint64_t> next_ = 0;
};

class Copy : public Transfer {
 public:
  /// When a GPU would use a side that is in pageable memory.
  enum class Pageable : uint8_t {
    DuringCall,
    Upload,  ///< It reads it during a call that blocks, but the bytes may arrive after that has returned.
    InStreamOrder,
  };

  /// `owner` keeps a staged source alive.
  Copy(const HostStack& site, const Device& device, Strided destination, Strided source, Box size,
       std::shared_ptr<void> owner = {})
      : Transfer(Kind::Copy, site, device, destination, size), from(source), owner_(std::move(owner)) {}

  const Strided from;
  Pageable pageable = Pageable::DuringCall;

 private:
  void transfer(uint64_t row, uint64_t offset, uint64_t size) override;
  unsigned parallelism() const override;
  void finish() override { owner_.reset(); }

  std::shared_ptr<void> owner_;
};

class Fill : public Transfer {
 public:
  /// Repeats the low `elementSize` bytes of `value`: 1, 2 or 4.
  Fill(const HostStack& site, const Device& device, Strided destination, Box size, uint32_t value,
       unsigned elementSize = 1)
      : Transfer(Kind::Fill, site, device, destination, size), value_(value), elementSize_(elementSize) {}

 private:
  void transfer(uint64_t row, uint64_t offset, uint64_t size) override;

  uint32_t value_;
  unsigned elementSize_;
};

/// The step from which an allocation may be used (`Kind::Allocate`), or may be no longer (`Kind::Free`).
class LifetimeEdge : public Operation {
 public:
  LifetimeEdge(Kind which, const HostStack& site, const Allocation& memory, std::function<void()> change = {})
      : Operation(which, site), allocation(memory), change_(std::move(change)) {}

  const Allocation& allocation;

 private:
  bool isBrief() const override { return true; }
  Progress work() override;

  std::function<void()> change_;
};

/// Frees an allocation in stream order.
class Release : public LifetimeEdge {
 public:
  Release(const HostStack& site, AddressSpace& memory, Allocation& freed);
};

/// Any other step in a stream. A `Task` runs on a worker and must not block; a `HostFunction` may.
class Callback : public Operation {
 public:
  Callback(Kind which, const HostStack& site, std::function<void()> body)
      : Operation(which, site), body_(std::move(body)) {}

 private:
  Progress work() override;

  std::function<void()> body_;
};

}  // namespace cudaemu::emulator
