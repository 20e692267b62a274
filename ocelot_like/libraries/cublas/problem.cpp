// What a worker does for a call. Only then can it read scalars and lists of pointers that are in device memory.

#include "ocelot_like/libraries/cublas/problem.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/collector.h"
#include "emulator/memory/address_space.h"
#include "emulator/scheduling/computation.h"
#include "ocelot_like/device/access_rights.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/process/blas.h"

namespace cudaemu::cublas {
namespace {

using namespace device;
using emulator::Computation;

std::pair<int64_t, int64_t> rowsOf(const Argument& argument, int64_t column) {
  if (!argument.part) return {0, argument.rows};
  const auto [first, end] = argument.part(column);
  return {std::max<int64_t>(first, 0), std::min(end, argument.rows)};
}

void convert(const Argument& shape, Element toType, void* to, Element fromType, const void* from) {
  for (int64_t column = 0; column < shape.columns; ++column) {
    for (auto [row, end] = rowsOf(shape, column); row < end; ++row)
      toType.store(to, row + column * shape.leading, fromType.load(from, row + column * shape.leading));
  }
}

/// Brings the arrays of one problem to where BLAS can work on them, and notes what is touched.
class Staging {
 public:
  Staging(const Call& call, int index, const AccessRights& rights, std::vector<Computation::Operand>& touched)
      : problem{call}, index_(index), rights_(rights), touched_(touched), places_(call.arguments.size()) {
    problem.addresses.resize(call.arguments.size());
    for (const bool hasFactor : {false, true}) {
      for (size_t n = 0; n < call.arguments.size(); ++n) {
        if (call.arguments[n].factor.empty() != hasFactor) problem.addresses[n] = stage(call.arguments[n], places_[n]);
      }
    }
  }

  void storeResults() const {
    for (size_t n = 0; n < places_.size(); ++n) {
      const Argument& array = problem.call.arguments[n];
      if (array.isWritten() && !array.isEmpty() && problem.addresses[n] != places_[n])
        convert(array, array.stored, places_[n], array.working, problem.addresses[n]);
    }
  }

  void noteMoves(std::vector<Computation::Move>& moves) const {
    const Call& call = problem.call;
    for (const Argument& to : call.arguments) {
      if (to.source.empty() || to.isEmpty() || to.stored != call.at(to.source).stored) continue;
      const emulator::Box box{to.stored.bytes(), static_cast<uint64_t>(to.columns)};
      const auto inOrder = [&](const Argument& vector) {
        const int64_t step = call[std::string("inc").append(vector.name)] * static_cast<int64_t>(box.width);
        return emulator::Strided{places_[call.indexOf(vector.name)] - std::min<int64_t>(step, 0) * (to.columns - 1),
                                 machine().memory.near(static_cast<uint64_t>(vector.value)),
                                 static_cast<uint64_t>(step)};
      };
      moves.push_back({inOrder(to), inOrder(call.at(to.source)), box});
    }
  }

  Problem problem;

 private:
  void* stage(const Argument& argument, std::byte*& place) {
    if (argument.kind != Argument::Kind::Array) return const_cast<int*>(&argument.fortran);
    if (argument.isEmpty()) return nullptr;
    const auto zeros = [&] {
      const int64_t count = (argument.columns - 1) * argument.leading + argument.rows;
      return problem.buffers.emplace_back(static_cast<size_t>(count) * argument.working.bytes()).data();
    };
    const bool isIgnored = !argument.factor.empty() && problem.scalar(argument.factor) == 0.0;
    if (isIgnored && !argument.isWritten()) return zeros();
    if (argument.isOnHost) {
      place = argument.isWritten() ? reinterpret_cast<std::byte*>(argument.value)
                                   : const_cast<std::byte*>(argument.copy.data());
    } else {
      place = touch(argument, !isIgnored && (argument.use == Use::Read || argument.use == Use::Updated));
    }
    if (argument.stored == argument.working) return place;
    void* widened = zeros();
    convert(argument, argument.working, widened, argument.stored, place);
    return widened;
  }

  emulator::Strided find(const Argument& argument, uint64_t address, const emulator::Box& box, uint64_t pitch) const {
    emulator::Allocation* allocation = machine().memory.near(address);
    const uint64_t span = emulator::Strided{.rowPitch = pitch}.span(box);
    if (allocation != nullptr && allocation->contains(address, span))
      return {allocation->bytesAt(address), allocation, pitch};
    HostBug bug{.what = fmt::format("would {} outside its argument {}{}", argument.isWritten() ? "write" : "read",
                                    argument.name, argument.isList ? fmt::format("[{}]", index_) : ""),
                .note = fmt::format("The address {:#x} is in no allocation of CUDA's.", address),
                .allocation = allocation};
    if (allocation != nullptr) {
      bug.note = allocation->accessible == 0
                     ? "The memory was freed before the call's turn came."
                     : fmt::format("The {}-byte range {}.", span, describePosition(*allocation, address, span));
    }
    throw bug;
  }

  std::byte* touch(const Argument& argument, bool mustBeInitialised) {
    const unsigned bytes = argument.stored.bytes();
    auto address = static_cast<uint64_t>(argument.value + index_ * argument.stride * bytes);
    if (argument.isList) {
      const emulator::Strided entry = find(argument, static_cast<uint64_t>(argument.value + index_ * 8), {8}, 0);
      touched_.push_back({entry, {8}, false, argument.name});
      address = *reinterpret_cast<uint64_t*>(entry.bytes);
      if (const auto* denial = rights_.denialOf(address, false)) {
        throw HostBug{.what = fmt::format("cannot reach its argument {}[{}]: {}", argument.name, index_, denial->why),
                      .hint = denial->hint};
      }
    }
    const auto [box, pitch] = extentOf(argument);
    const emulator::Strided side = find(argument, address, box, pitch);
    const std::string_view input = mustBeInitialised ? argument.name : "";
    if (!argument.part) touched_.push_back({side, box, argument.isWritten(), input});
    for (int64_t column = 0; argument.part && column < argument.columns; ++column) {
      const auto [first, end] = rowsOf(argument, column);
      if (first >= end) continue;
      touched_.push_back({{side.bytes + (first + column * argument.leading) * bytes, side.allocation},
                          {static_cast<uint64_t>(end - first) * bytes},
                          argument.isWritten(),
                          input});
    }
    return side.bytes;
  }

  int64_t index_;
  const AccessRights& rights_;
  std::vector<Computation::Operand>& touched_;
  std::vector<std::byte*> places_;
};

}  // namespace

void* Problem::operator[](std::string_view name) const { return addresses[call.indexOf(name)]; }

Problem::Matrix Problem::matrix(std::string_view name) const {
  return {call.at(name).working, (*this)[name], call.at(name).leading};
}

Problem::Matrix Problem::scratch(int64_t rows, int64_t columns) {
  return {call.element, buffers.emplace_back(static_cast<size_t>(rows * columns) * call.element.bytes()).data(), rows};
}

Fortran::Fortran(const std::string& symbol) : address(process::findBlasRoutine(symbol)) {
  if (address == nullptr)
    giveUp(fmt::format("{} needs {} from libopenblas.so.0; install OpenBLAS", thisThread().call.name, symbol));
}

void Fortran::operator()(std::span<const void* const> arguments) const {
  // The caller clears the stack, so a routine ignores what it does not take. The lengths of its options come last.
  using P = const void*;
  std::array<P, 15> all{};
  all.fill(reinterpret_cast<P>(1));
  std::ranges::copy(arguments, all.begin());
  std::apply(reinterpret_cast<void (*)(P, P, P, P, P, P, P, P, P, P, P, P, P, P, P)>(address), all);
}

std::pair<emulator::Box, uint64_t> extentOf(const Argument& argument) {
  const auto bytes = [&](int64_t count) { return static_cast<uint64_t>(count) * argument.stored.bytes(); };
  if (argument.leading == argument.rows && argument.rows * argument.columns < int64_t{1} << 56)
    return {{bytes(argument.rows * argument.columns)}, 0};
  return {{bytes(argument.rows), static_cast<uint64_t>(argument.columns)}, bytes(argument.leading)};
}

emulator::OperationPtr computationOf(std::shared_ptr<const Call> call, int count, std::function<void(Problem&)> solve,
                                     const Context& context, const emulator::HostStack& site) {
  return std::make_shared<Computation>(site, context.device, [=, rights = AccessRights(context)](Computation& self) {
    try {
      for (int index = 0; index < count && self.device.fault() == emulator::FaultKind::None; ++index) {
        Staging staging(*call, index, rights, self.operands);
        solve(staging.problem);
        staging.storeResults();
        staging.noteMoves(self.moves);
      }
    } catch (const HostBug& bug) {
      reportMisuse(bug, self.caller);
    } catch (const BadInput& bad) {
      reportMisuse({bad.what}, self.caller);
    } catch (const std::exception& error) {
      collector().addIncomplete(fmt::format("{} failed: {}", self.caller.call, error.what()));
    }
  });
}

}  // namespace cudaemu::cublas
