// What a worker does for a call. Only then can it read scalars and lists of pointers that are in device memory.

#include "ocelot_like/libraries/common/problem.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "emulator/memory/address_space.h"
#include "emulator/scheduling/computation.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/process/blas.h"

namespace cudaemu::libraries {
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
  Staging(const Call& call, int index, Task& task)
      : problem{call}, index_(index), task_(task), touched_(task.computation.operands), places_(call.arguments.size()) {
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
      place = argument.isWritten()
                  ? reinterpret_cast<std::byte*>(argument.value + index_ * argument.stride * argument.stored.bytes())
                  : const_cast<std::byte*>(argument.copy.data());
    } else {
      place = touch(argument, !isIgnored && computesWith(argument.use));
    }
    if (argument.stored == argument.working) return place;
    void* widened = zeros();
    convert(argument, argument.working, widened, argument.stored, place);
    return widened;
  }

  emulator::Strided find(const Argument& argument, uint64_t address, const emulator::Box& box, uint64_t pitch) const {
    emulator::Strided side =
        task_.find(argument.isList ? fmt::format("{}[{}]", argument.name, index_) : std::string(argument.name), address,
                   emulator::Strided{.rowPitch = pitch}.span(box), argument.isWritten());
    side.rowPitch = pitch;
    return side;
  }

  std::byte* touch(const Argument& argument, bool mustBeInitialised) {
    const unsigned bytes = argument.stored.bytes();
    auto address = static_cast<uint64_t>(argument.value + index_ * argument.stride * bytes);
    if (argument.isList) {
      const emulator::Strided entry = find(argument, static_cast<uint64_t>(argument.value + index_ * 8), {8}, 0);
      touched_.push_back({entry, {8}, false, argument.name});
      address = *reinterpret_cast<uint64_t*>(entry.bytes);
    }
    const auto [box, pitch] = extentOf(argument);
    const emulator::Strided side = find(argument, address, box, pitch);
    const std::string_view input = mustBeInitialised ? argument.name : "";
    if (argument.isFilled) touched_.push_back({side, box, true});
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
  const Task& task_;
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

int Problem::withWorkspace(const Fortran& routine, std::vector<const void*> before,
                           std::span<const void* const> after) {
  Number wanted;
  int room = -1;
  int info = 0;
  const size_t position = before.size();
  before.insert(before.end(), {&wanted, &room});
  before.insert(before.end(), after.begin(), after.end());
  before.push_back(&info);
  routine(before);
  // A float may have rounded the size down.
  room = static_cast<int>(std::min<double>(call.element.load(&wanted, 0).real() * (1 + 0x1p-22) + 1, INT_MAX));
  before[position] = scratch(room, 1).base;
  routine(before);
  return info;
}

void Problem::setInfo(int info) const {
  if (call.has("info")) setIfAsked(static_cast<int*>((*this)["info"]), info);
}

Fortran::Fortran(const std::string& symbol) : address(process::findBlasRoutine(symbol)) {
  if (address == nullptr)
    giveUp(fmt::format("{} needs {} from libopenblas.so.0; install OpenBLAS", thisThread().call.name, symbol));
}

void Fortran::operator()(std::span<const void* const> arguments) const {
  // The caller clears the stack, so a routine ignores what it does not take. The lengths of its options come last.
  using P = const void*;
  std::array<P, 18> all{};
  all.fill(reinterpret_cast<P>(1));
  std::ranges::copy(arguments, all.begin());
  std::apply(reinterpret_cast<void (*)(P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P)>(address), all);
}

std::pair<emulator::Box, uint64_t> extentOf(const Argument& argument) {
  const auto bytes = [&](int64_t count) { return static_cast<uint64_t>(count) * argument.stored.bytes(); };
  if (argument.leading == argument.rows && argument.rows * argument.columns < int64_t{1} << 56)
    return {{bytes(argument.rows * argument.columns)}, 0};
  return {{bytes(argument.rows), static_cast<uint64_t>(argument.columns)}, bytes(argument.leading)};
}

void solveAll(Task& task, const Call& call, int count, const std::function<void(Problem&)>& solve) {
  for (int index = 0; index < count && task.computation.device.fault() == emulator::FaultKind::None; ++index) {
    Staging staging(call, index, task);
    solve(staging.problem);
    staging.storeResults();
    staging.noteMoves(task.computation.moves);
  }
}

}  // namespace cudaemu::libraries
