// `atom` and `red` (PTX ISA 9.7.13). Slot 0 takes the old value, and slots 1 and 2 hold the sources.

#include <algorithm>
#include <atomic>
#include <utility>

#include "emulator/instructions/access.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/floats.h"

namespace cudaemu::emulator {
namespace {

/// `Update` gives the new value from the old one, the two sources, and whether the memory is global.
template <class T, class Update>
struct Atomic {
  static void move(const Op& op, Warp& warp, const Run& run) {
    auto* old = warp.lanes<LaneOf<T>>(op.slots[0]);
    const auto* b = warp.lanes<LaneOf<T>>(op.slots[1]);
    const auto* c = warp.lanes<LaneOf<T>>(op.slots[2]);
    const auto updated = [&](T value, unsigned lane, bool isGlobal) -> T {
      return Update{}(value, static_cast<T>(b[lane]), static_cast<T>(c[lane]), isGlobal);
    };
    if (run.place != Place::Global) {  // No other worker can see it.
      for (const unsigned lane : LanesOf{run.lanes}) {
        T& cell = *reinterpret_cast<T*>(run.bytes(lane));
        old[lane] = std::exchange(cell, updated(cell, lane, false));
      }
      return;
    }
    for (const unsigned lane : LanesOf{run.lanes}) {
      const std::atomic_ref<T> cell(*reinterpret_cast<T*>(run.bytes(lane)));
      T seen = cell.load(std::memory_order_relaxed);
      while (!cell.compare_exchange_weak(seen, updated(seen, lane, true))) {
      }
      old[lane] = seen;
    }
  }

  static void refuse(const Op& op, Warp& warp, unsigned lane) { warp.lanes<LaneOf<T>>(op.slots[0])[lane] = 0; }
  static bool copyValues(const Op& /*op*/, Warp& /*warp*/, std::span<PerLane<uint32_t>> /*planes*/) { return false; }
};

template <class T, class Update>
void emitAtomic(Decoder& d, Update /*update*/, bool hasSecondSource = false) {
  const bool returns = d.opcode() == ptx::Opcode::Atom;
  const size_t first = returns ? 1 : 0;
  if (returns && d.isUsed(d.operand(0))) d.markPolling();
  const Slot old = returns ? d.destination(d.operand(0), d.type()) : d.temporary(widthOf(d.type()));
  const Slot b = d.source(d.operand(first + 1), d.type());
  const Slot c = hasSecondSource ? d.source(d.operand(first + 2), d.type()) : b;
  const AddressOperand address = d.address(d.operand(first), d.takeSpace());
  Op& op = emitAccess(d, accessHandler<Atomic<T, Update>>(address), address,
                      returns ? AccessKind::Atomic : AccessKind::Reduction, sizeof(T));
  std::ranges::copy(std::array{old, b, c}, op.slots.begin());
}

void decodeAdd(Decoder& d, ptx::Type type) {
  if (type == ptx::Type::F32) {  // An H100 flushes denormals in global memory only.
    return emitAtomic<float>(d, [](float a, float b, float, bool isGlobal) {
      return withGpuNan(isGlobal ? flushDenormal(flushDenormal(a) + flushDenormal(b)) : a + b);
    });
  }
  if (type == ptx::Type::F64)
    return emitAtomic<double>(d, [](double a, double b, double, bool) { return withGpuNan(a + b, b); });
  if (ptx::isFloat(type)) Decoder::unsupported();
  withLane(type, [&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return a + b; }); });
}

}  // namespace

void decodeAtomic(Decoder& d) {
  enum Operation : uint8_t { Add, And, Or, Xor, Exch, Cas, Inc, Dec, Min, Max };
  const ptx::Type type = d.type();
  d.takeOrdering();
  d.takeCacheHints();
  const auto withWord = [&](auto visit) { withType<int32_t, uint32_t, int64_t, uint64_t>(type, visit); };
  const auto withBits = [&](auto visit) { withType<uint32_t, uint64_t>(type, visit); };
  switch (d.requireOneOf({"add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"})) {
    case Add: return decodeAdd(d, type);
    case And: return withBits([&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return a & b; }); });
    case Or: return withBits([&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return a | b; }); });
    case Xor: return withBits([&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return a ^ b; }); });
    case Exch: return withBits([&]<class T>() { emitAtomic<T>(d, [](T, T b, T, bool) { return b; }); });
    case Cas:
      return withType<uint16_t, uint32_t, uint64_t>(
          type, [&]<class T>() { emitAtomic<T>(d, [](T a, T b, T c, bool) { return a == b ? c : a; }, true); });
    case Inc:
      return withType<uint32_t>(
          type, [&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return a >= b ? 0 : a + 1; }); });
    case Dec:
      return withType<uint32_t>(
          type, [&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return a == 0 || a > b ? b : a - 1; }); });
    case Min: return withWord([&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return std::min(a, b); }); });
    default: return withWord([&]<class T>() { emitAtomic<T>(d, [](T a, T b, T, bool) { return std::max(a, b); }); });
  }
}

}  // namespace cudaemu::emulator
