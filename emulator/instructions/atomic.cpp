// `atom` and `red` (PTX ISA 9.7.13).

#include <atomic>
#include <utility>

#include "emulator/execution/operands.h"
#include "emulator/host/cpu.h"
#include "emulator/instructions/access.h"
#include "emulator/instructions/families.h"

namespace cudaemu::emulator {
namespace {

using Operator = Combination::Operator;
using ptx::Type;

/// The 32-bit sums, which histograms and reductions spend their time in. Slot 0 takes the old value; slot 1 is added.
template <class T>
struct Sum {
  static T add(T a, T b, bool isGlobal) {
    if constexpr (std::is_floating_point_v<T>) return addAtomically(a, b, isGlobal);
    return a + b;
  }

  [[gnu::noinline]] static void move(const Op& op, Warp& warp, const Run& run) {
    T* old = warp.lanes<T>(op.slots[0]);
    const T* b = warp.lanes<T>(op.slots[1]);
    if (run.place != Place::Global) {  // No other worker can see it.
      for (const unsigned lane : LanesOf{run.lanes}) {
        T& cell = *reinterpret_cast<T*>(run.bytes(lane));
        old[lane] = std::exchange(cell, add(cell, b[lane], false));
      }
      return;
    }
    for (const unsigned lane : LanesOf{run.lanes}) {
      const std::atomic_ref<T> cell(*reinterpret_cast<T*>(run.bytes(lane)));
      if constexpr (std::is_integral_v<T>) {
        old[lane] = cell.fetch_add(b[lane]);
      } else {
        T seen = cell.load(std::memory_order_relaxed);
        while (!cell.compare_exchange_weak(seen, add(seen, b[lane], true))) {
        }
        old[lane] = seen;
      }
    }
  }

  static void refuse(const Op& op, Warp& warp, unsigned lane) { warp.lanes<T>(op.slots[0])[lane] = 0; }
  static bool copyValues(const Op& /*op*/, Warp& /*warp*/, std::span<PerLane<uint32_t>> /*planes*/) { return false; }
};

/// Every other form. It is the op's `detail`.
struct Atomic {
  struct Element {
    Slot old;
    Slot b;
    Slot c;
  };

  Combination combination;
  std::vector<Element> elements{};

  uint64_t read(const Warp& warp, Slot slot, unsigned lane) const {
    return combination.size < 8 ? warp.lanes<uint32_t>(slot)[lane] : warp.lanes<uint64_t>(slot)[lane];
  }
  Quad readQuad(const Warp& warp, Slot slot, unsigned lane) const {
    return {read(warp, slot, lane), read(warp, slot.highHalf(), lane)};
  }
  void write(const Warp& warp, Slot slot, unsigned lane, Quad value) const {
    if (combination.size < 8) {
      warp.lanes<uint32_t>(slot)[lane] = static_cast<uint32_t>(value.low);
    } else {
      warp.lanes<uint64_t>(slot)[lane] = value.low;
    }
    if (combination.size == 16) warp.lanes<uint64_t>(slot.highHalf())[lane] = value.high;
  }

  Quad update(const Warp& warp, const Element& element, unsigned lane, std::byte* cell, bool isGlobal) const {
    if (combination.size < 16)
      return {combination.apply(cell, read(warp, element.b, lane), read(warp, element.c, lane), isGlobal), 0};
    const Quad b = readQuad(warp, element.b, lane);
    return exchangeQuad(cell, readQuad(warp, element.c, lane), combination.how == Operator::Cas ? &b : nullptr);
  }

  [[gnu::noinline]] static void move(const Op& op, Warp& warp, const Run& run) {
    const auto& self = op.as<Atomic>();
    for (const unsigned lane : LanesOf{run.lanes}) {
      std::byte* cell = run.bytes(lane);
      for (const Element& element : self.elements) {
        self.write(warp, element.old, lane, self.update(warp, element, lane, cell, run.place == Place::Global));
        cell += self.combination.size;
      }
    }
  }

  static void refuse(const Op& op, Warp& warp, unsigned lane) {
    for (const Element& element : op.as<Atomic>().elements) op.as<Atomic>().write(warp, element.old, lane, {});
  }
  static bool copyValues(const Op& /*op*/, Warp& /*warp*/, std::span<PerLane<uint32_t>> /*planes*/) { return false; }
};

}  // namespace

void decodeAtomic(Decoder& d) {
  const Type type = d.type();
  d.takeOrdering();
  d.take("mmio");
  d.takeCacheHints();
  const bool returns = d.opcode() == ptx::Opcode::Atom;
  const size_t first = returns ? 1 : 0;
  if (returns && d.isUsed(d.operand(0))) d.markPolling();

  Atomic atomic{takeCombination(d, type)};
  const unsigned count = d.takeVectorSize();
  const unsigned size = count * atomic.combination.size;
  if (size > 16) Decoder::unsupported("its size is not modelled");
  for (unsigned n = 0; n < count; ++n) {
    const Slot b = d.source(d.elements(first + 1, count)[n], type);
    atomic.elements.push_back({returns ? d.destination(d.elements(0, count)[n], type) : d.temporary(widthOf(type)), b,
                               atomic.combination.how == Operator::Cas ? d.source(d.operand(first + 2), type) : b});
  }
  const AddressOperand address = d.address(d.operand(first), d.takeSpace());
  Op::Handler handler = accessHandler<Atomic>(address);
  if (atomic.combination.how == Operator::Add && size == 4 && count == 1) {
    if (type == Type::F32) handler = accessHandler<Sum<float>>(address);
    if (!ptx::isFloat(type)) handler = accessHandler<Sum<uint32_t>>(address);
  }
  Op& op = emitAccess(d, handler, address, returns ? AccessKind::Atomic : AccessKind::Reduction, size, count);
  op.slots[0] = atomic.elements[0].old;
  op.slots[1] = atomic.elements[0].b;
  op.detail = d.keep(std::move(atomic));
}

}  // namespace cudaemu::emulator
