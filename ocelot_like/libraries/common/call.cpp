// Reading and checking a call's arguments. problem.cpp has what happens when its turn comes.

#include "ocelot_like/libraries/common/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "emulator/memory/allocation.h"
#include "ocelot_like/device/copies.h"
#include "ocelot_like/device/host_findings.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"
#include "ocelot_like/libraries/common/problem.h"

namespace cudaemu::libraries {

using namespace device;
using Kind = Argument::Kind;

namespace {

/// BLAS's letters for the enumerators of an option.
std::string_view lettersOf(Kind option) {
  return option == Kind::Operation ? "NTC" : option == Kind::FillMode ? "LU" : option == Kind::Diagonal ? "NU" : "LR";
}

}  // namespace

int toInt(int64_t size) {
  if (!std::in_range<int>(size))
    giveUp(std::string(thisThread().call.name) + " is given a size beyond 32 bits, which is not supported");
  return static_cast<int>(size);
}

Call::Call(std::span<const Parameter> parameters, std::span<const Value> values, std::string_view types)
    : hasWideIntegers(std::ranges::any_of(values, &Value::isWide)),
      input{types.front()},
      scale{types[types.size() / 2]},
      output{types.back()} {
  element = input.widenedWith(output);
  for (size_t n = 0; n < parameters.size(); ++n) {
    Argument& argument = arguments.emplace_back(Argument{parameters[n], values[n].bits});
    argument.isList = values[n].pointerDepth == 2;
    argument.isPerGroup = values[n].pointerDepth == 1 && argument.kind != Kind::Array && argument.kind < Kind::HostInfo;
  }
  for (Argument& argument : arguments) {
    if (!argument.isPerGroup) assign(argument, argument.value);
    if (argument.kind != Kind::DataType) continue;
    const Element type = Element::of(static_cast<int>(argument.value));
    for (const std::string_view name : argument.arrays) {
      if (!name.empty()) at(name).stored = type;
    }
    element = element.widenedWith(type);
  }
}

void Call::assign(Argument& argument, int64_t bits) const {
  const Kind kind = argument.kind;
  const auto refuseValue = [&] {
    refuse(argument.name, fmt::format("is given {} as {}", argument.value, argument.name));
  };
  if (argument.isOption()) {
    argument.value = static_cast<int>(bits);
    if (static_cast<size_t>(argument.value) >= lettersOf(kind).size()) refuseValue();
    argument.fortran = lettersOf(kind)[static_cast<size_t>(argument.value)];
  } else if (kind == Kind::Size || kind == Kind::Leading || kind == Kind::Increment || kind == Kind::Count) {
    argument.value = argument.fortran = hasWideIntegers ? toInt(bits) : static_cast<int>(bits);
    // Level 1, which has no option and no matrix, takes a negative length as 0.
    if (arguments[0].name == "n" && has("incx")) return;
    if (argument.value < 0 && (kind == Kind::Size || kind == Kind::Count)) refuseValue();
    if (argument.value == 0 && kind == Kind::Increment && !has("side")) refuseValue();
  }
}

Call Call::group(int index, int64_t first) const {
  Call one = *this;
  for (Argument& argument : one.arguments) {
    if (argument.isList) argument.value += first * int64_t{sizeof(void*)};
    if (argument.name == "alpha" || argument.name == "beta") argument.value += int64_t{index} * scale.bytes();
    if (!argument.isPerGroup) continue;
    const Element type{!argument.isOption() && hasWideIntegers ? 'l' : 'j'};
    const auto* values = reinterpret_cast<const void*>(argument.value);
    locate({values}, {uint64_t{type.bytes()} * static_cast<unsigned>(index + 1)}, "array of sizes", false, true);
    assign(argument, static_cast<int64_t>(type.load(values, index).real()));
  }
  return one;
}

bool Call::has(std::string_view name) const {
  return std::ranges::find(arguments, name, &Argument::name) != arguments.end();
}

size_t Call::indexOf(std::string_view name) const {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  if (found == arguments.end()) throw std::logic_error(fmt::format("it has no argument {}", name));
  return static_cast<size_t>(found - arguments.begin());
}

void Call::refuse(std::string_view name, std::string what, std::string hint) const {
  if (has("hostInfo")) setIfAsked(reinterpret_cast<int*>(at("hostInfo").value), -1 - static_cast<int>(indexOf(name)));
  reportMisuse({.what = std::move(what), .hint = std::move(hint)});
  throw Refusal{{cudaErrorInvalidValue}, at(name).name};
}

int Call::following(std::string_view name) const {
  size_t index = indexOf(name);
  while (arguments.at(index).kind != Kind::Leading && arguments[index].kind != Kind::Increment) ++index;
  return static_cast<int>(index);
}

Argument& Call::array(std::string_view name, int64_t rows, int64_t columns, int64_t leading, Use use) {
  Argument& argument = at(name);
  argument.rows = rows;
  argument.columns = columns;
  argument.leading = leading;
  argument.use = use;
  if (const std::string stride = "stride" + std::string(name); has(stride)) argument.stride = at(stride).value;
  if (argument.stored.letter == 0)
    argument.stored = argument.isReal ? element.real() : argument.isWritten() ? output : input;
  argument.working = argument.isReal ? element.real() : element;
  return argument;
}

Argument& Call::matrix(std::string_view name, int64_t rows, int64_t columns, Use use) {
  const Argument& leading = arguments.data()[following(name)];
  if (leading.value < 1 && rows == 0)
    refuse(leading.name, fmt::format("is given {} as {}, which must be at least 1", leading.value, leading.name));
  if (leading.value < rows) {
    refuse(leading.name,
           fmt::format("is given {} as {}, the leading dimension of {}, which has {} rows", leading.value, leading.name,
                       name, rows),
           "matrices are stored by columns, and the leading dimension counts the rows as stored, before any transpose");
  }
  return array(name, rows, columns, leading.value, use);
}

Argument& Call::vector(std::string_view name, int64_t count, Use use) {
  const int64_t step = std::abs(arguments.data()[following(name)].value);
  return array(name, 1, step == 0 ? std::min<int64_t>(count, 1) : count, step, use);
}

Argument& Call::scalar(std::string_view name, Use use, int count) {
  Argument& argument = at(name);
  if (argument.stored.letter == 0) argument.stored = argument.isReal ? scale.real() : scale;
  argument.isOnHost = !scalarsAreOnDevice;
  return array(name, count, 1, count, use);
}

Argument& Call::integers(std::string_view name, int count, Use use) {
  Argument& argument = array(name, count, 1, count, use);
  argument.stored = argument.working = {'j'};
  argument.stride = count;
  return argument;
}

void Call::check(Argument& argument, int count, const AccessRights& rights) const {
  const std::string role = fmt::format("argument {}", argument.name);
  const auto* pointer = reinterpret_cast<const std::byte*>(argument.value);
  const auto [box, pitch] = extentOf(argument);
  if (argument.isOnHost) {
    const emulator::Strided side = locate({pointer}, box, role.c_str(), argument.isWritten(), true);
    if (side.allocation != nullptr && !isHostVisible(side.allocation->kind))
      refuse(argument.name, fmt::format("is given device memory as its {}", role), "set CUBLAS_POINTER_MODE_DEVICE");
    if (!argument.isWritten()) argument.copy.assign(pointer, pointer + box.width);
    return;
  }
  if (!argument.factor.empty() && !argument.isWritten()) {  // It may be anything if it will not be read.
    const Argument& factor = at(argument.factor);
    if (factor.isOnHost ? factor.stored.load(factor.copy.data(), 0) == 0.0 : pointer == nullptr) return;
  }
  if (const auto* denial = rights.denialOf(static_cast<uint64_t>(argument.value), false))
    refuse(argument.name, fmt::format("cannot reach its {}: {}", role, denial->why), denial->hint);
  if (argument.isList)
    return void(locate({pointer}, {sizeof(void*) * static_cast<unsigned>(count)}, role.c_str(), false, false));
  const int64_t step = argument.stride * argument.stored.bytes();
  locate({pointer + std::min<int64_t>(step, 0) * (count - 1), pitch, static_cast<uint64_t>(std::abs(step))},
         {box.width, box.height, static_cast<uint64_t>(count)}, role.c_str(), argument.isWritten(), false);
}

void Call::queue(std::function<void(Problem&)> solve) {
  for (const std::string_view name : {"alpha", "beta"}) {
    if (has(name)) scalar(name);
  }
  if (has("hostInfo")) device::at(reinterpret_cast<int*>(at("hostInfo").value)) = 0;
  const int count = has("batchCount") ? (*this)["batchCount"] : 1;
  const auto target = Stream::of(stream);
  const auto isResult = [](const Argument& each) { return each.isWritten() && !each.isEmpty(); };
  if (count == 0 || std::ranges::none_of(arguments, isResult)) return;
  const AccessRights rights(target->context);
  for (const bool isOnHost : {true, false}) {
    for (Argument& argument : arguments) {
      if (!argument.isEmpty() && argument.isOnHost == isOnHost) check(argument, count, rights);
    }
  }
  const bool waits = std::ranges::any_of(arguments, [&](const auto& each) { return each.isOnHost && isResult(each); });
  const auto call = std::make_shared<const Call>(std::move(*this));
  enqueue(call->stream, [=, solve = std::move(solve)](Task& task) { solveAll(task, *call, count, solve); }, waits);
}

void Call::queueBlas() {
  queue([routine = fortran(stem)](const Problem& problem) {
    std::vector<const void*> passed;
    for (size_t n = 0; n < problem.addresses.size(); ++n) {
      if (problem.call.arguments[n].isInBlas()) passed.push_back(problem.addresses[n]);
    }
    routine(passed);
  });
}

Argument::Part triangleOf(const Call& c) {
  return [upper = c["uplo"] == CUBLAS_FILL_MODE_UPPER, skipped = c.has("diag") ? c["diag"] : 0](int64_t column) {
    return upper ? std::pair(int64_t{0}, column + 1 - skipped) : std::pair(column + skipped, INT64_MAX);
  };
}

}  // namespace cudaemu::libraries
