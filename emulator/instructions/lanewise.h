#pragma once

#include <algorithm>
#include <tuple>
#include <type_traits>

#include "emulator/execution/decoder.h"
#include "emulator/execution/warp.h"
#include "emulator/host/simd.h"

// An instruction's meaning is a lambda for one lane. These templates supply the loop, the mask and the operands:
//
//   define(decoder, [](int32_t a, int32_t b) { return std::min(a, b); });
//
// `bool` stands for a predicate. All 32 lanes are computed, whatever they hold, so a meaning must be safe for any
// input; it runs fastest without branches. A lambda may capture what the decoder learnt, by value.

namespace cudaemu::emulator {

template <class T>
constexpr ptx::Type typeOf() {
  using ptx::Type;
  if constexpr (std::is_same_v<T, bool>) {
    return Type::Pred;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? Type::F32 : Type::F64;
  } else if constexpr (std::is_signed_v<T>) {
    return sizeof(T) == 8 ? Type::S64 : Type::S32;
  } else {
    return sizeof(T) == 8 ? Type::U64 : Type::U32;
  }
}

/// What one lane of a slot is. A narrow result is stored extended, as its signedness says.
template <class T>
using LaneOf = std::conditional_t<sizeof(T) >= 4, T, std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>;

template <class Lane>
[[gnu::noinline]] void blend(Warp& warp, Slot slot, Mask chosen) {
  Lane* target = warp.lanes<Lane>(slot);
  simd::select(target, chosen, reinterpret_cast<const Lane*>(warp.unblended.data()), target);
}

/// Calls `compute` with 32 lanes to fill, and keeps the active ones in `slot`.
template <class Lane, class Compute>
[[gnu::always_inline]] inline void writeLanes(Warp& warp, Slot slot, Compute compute) {
  const bool overwrites = warp.mayOverwrite(slot);
  compute(overwrites ? warp.lanes<Lane>(slot) : reinterpret_cast<Lane*>(warp.unblended.data()));
  if (!overwrites) blend<Lane>(warp, slot, warp.active);
}

template <class Lane>
[[gnu::noinline]] const Op* blendAndProceed(const Op& op, Warp& warp) {
  Lane* target = warp.lanes<Lane>(op.slots[0]);
  simd::select(target, warp.active, reinterpret_cast<const Lane*>(warp.unblended.data()), target);
  return warp.proceed(op.next());
}

/// `writeLanes` to slot 0 as a handler's last act, which spares it a stack frame.
template <class Lane, class Compute>
inline const Op* writeAndProceed(const Op& op, Warp& warp, Compute compute) {
  const bool overwrites = warp.mayOverwrite(op.slots[0]);
  compute(overwrites ? warp.lanes<Lane>(op.slots[0]) : reinterpret_cast<Lane*>(warp.unblended.data()));
  return overwrites ? warp.proceed(op.next())
                    : blendAndProceed<std::conditional_t<sizeof(Lane) == 4, uint32_t, uint64_t>>(op, warp);
}

template <class Lane>
inline void writeToAll(Warp& warp, Slot slot, Lane value) {
  writeLanes<Lane>(warp, slot, [&](Lane* lanes) { std::fill_n(lanes, kWarpSize, value); });
}

namespace detail {

template <class T>
struct Reader {
  Reader(const Warp& warp, Slot slot) : lanes(warp.lanes<LaneOf<T>>(slot)) {}
  T operator[](unsigned lane) const { return static_cast<T>(lanes[lane]); }
  const LaneOf<T>* lanes;
};

template <>
struct Reader<bool> {
  Reader(const Warp& warp, Slot slot) : mask(warp.predicate(slot)) {}
  bool operator[](unsigned lane) const { return hasLane(mask, lane); }
  Mask mask;
};

template <class Meaning, class Signature = decltype(&Meaning::operator())>
struct Lanewise;

template <class Meaning, class Result, class... Sources>
struct Lanewise<Meaning, Result (Meaning::*)(Sources...) const> {
  static constexpr ptx::Type kResult = typeOf<Result>();
  static constexpr std::array<ptx::Type, sizeof...(Sources)> kSources{typeOf<Sources>()...};

  static Meaning meaningOf(const Op& op) {
    if constexpr (std::is_empty_v<Meaning>) {
      return {};
    } else {
      return op.as<Meaning>();
    }
  }

  template <class Lane, class Convert, size_t... N>
  static void compute(const Op& op, const Warp& warp, Lane* results, Convert convert,
                      std::index_sequence<N...> /*sources*/) {
    [&](const Meaning meaning, const Reader<Sources>... sources) {
    // A result may share its slot with a source, but only lane for lane.
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
      for (unsigned lane = 0; lane < kWarpSize; ++lane) results[lane] = convert(meaning(sources[lane]...));
    }(meaningOf(op), Reader<Sources>(warp, op.slots[N + 1])...);
  }

  // GCC does not flatten through a function that is always inlined, so none on the way to the meaning may be.
  [[gnu::flatten]] static const Op* run(const Op& op, Warp& warp) {
    constexpr std::index_sequence_for<Sources...> kEach;
    if constexpr (std::is_same_v<Result, bool>) {
      {
        PerLane<uint32_t> truths;
        compute(op, warp, truths.data(), [](bool truth) { return truth ? ~0U : 0U; }, kEach);
        warp.setPredicate(op.slots[0], simd::lanesWhere([&](unsigned n) {
                            return simd::Truths(simd::load(&truths[n * simd::kWidth]));
                          }));
      }
      return warp.proceed(op.next());
    } else {
      using Lane = LaneOf<Result>;
      return writeAndProceed<Lane>(
          op, warp, [&](Lane* lanes) { compute(op, warp, lanes, [](Result value) -> Lane { return value; }, kEach); });
    }
  }
};

}  // namespace detail

/// The handler for a meaning that captures nothing. It writes slot 0 from the slots that follow.
template <class Meaning>
constexpr Op::Handler handlerOf(Meaning /*meaning*/) {
  static_assert(std::is_empty_v<Meaning>);
  return &detail::Lanewise<Meaning>::run;
}

/// Emits `result = meaning(sources...)`.
template <class Meaning, class... Slots>
void emitLanewise(Decoder& decoder, Slot result, Meaning meaning, Slots... sources) {
  static_assert(sizeof...(Slots) == detail::Lanewise<Meaning>::kSources.size());
  Op& op = decoder.emit(&detail::Lanewise<Meaning>::run, {result, sources...});
  if constexpr (!std::is_empty_v<Meaning>) op.detail = decoder.keep(meaning);
}

/// Emits a step of an instruction, and returns the temporary that holds its result.
template <class Meaning, class... Slots>
Slot step(Decoder& decoder, Meaning meaning, Slots... sources) {
  const Slot result = decoder.temporary(widthOf(detail::Lanewise<Meaning>::kResult));
  emitLanewise(decoder, result, meaning, sources...);
  return result;
}

template <class T>
Slot sourceAs(Decoder& decoder, size_t operand) {
  return decoder.source(decoder.operand(operand), typeOf<T>());
}

template <class T>
Slot destinationAs(Decoder& decoder) {
  return decoder.destination(decoder.operand(0), typeOf<T>());
}

/// Emits a whole instruction whose operands are, in order, its result and the meaning's parameters.
template <class Meaning>
void define(Decoder& decoder, Meaning meaning) {
  using Lanewise = detail::Lanewise<Meaning>;
  Op& op = decoder.emitWithOperands(&Lanewise::run, Lanewise::kResult, Lanewise::kSources);
  if constexpr (!std::is_empty_v<Meaning>) op.detail = decoder.keep(meaning);
}

/// Calls `visit.operator()<T>()` for the first of `Types` that is `type`'s size and sign. `.bN` counts as unsigned.
template <class... Types, class Visit>
void withType(ptx::Type type, Visit visit) {
  using ptx::Type;
  const bool isPacked =
      type == Type::U16x2 || type == Type::S16x2 || (ptx::isFloat(type) && type != Type::F32 && type != Type::F64);
  const auto tryAs = [&]<class T>() {
    if (isPacked || ptx::bitsOf(type) != 8 * sizeof(T) || ptx::isFloat(type) != std::is_floating_point_v<T>)
      return false;
    if (std::is_integral_v<T> && ptx::isSigned(type) != std::is_signed_v<T>) return false;
    visit.template operator()<T>();
    return true;
  };
  if (!(tryAs.template operator()<Types>() || ...)) Decoder::unsupported("its type is not modelled");
}

template <class Visit>
void withInteger(ptx::Type type, Visit visit) {
  withType<int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(type, visit);
}

template <class Visit>
void withFloat(ptx::Type type, Visit visit) {
  withType<float, double>(type, visit);
}

/// For meanings in which the low bits of the result depend only on the low bits of the sources: a whole lane will do.
template <class Visit>
void withLane(ptx::Type type, Visit visit) {
  withType<uint32_t, uint64_t>(widthOf(type) == Width::Word     ? ptx::Type::U32
                               : widthOf(type) == Width::Double ? ptx::Type::U64
                                                                : type,
                               visit);
}

}  // namespace cudaemu::emulator
