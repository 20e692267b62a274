#pragma once

#include <cstring>

#include "emulator/execution/warp.h"
#include "emulator/program/device.h"

namespace cudaemu::emulator {

/// What a builtin sees of the call that it serves.
class BuiltinCall {
 public:
  BuiltinCall(const Op& call, Warp& caller, Mask chosen) : op(call), warp(caller), lanes(chosen) {}

  /// Zero if the caller passed no such argument.
  template <class T>
  T argument(size_t n, unsigned lane) const {
    T value{};
    readArgument(n, lane, &value, sizeof value);
    return value;
  }
  void setResult(unsigned lane, uint64_t value) const;
  /// A checked load through a generic address. Returns whether the launch goes on.
  bool load(unsigned lane, uint64_t address, void* data, uint32_t size) const;
  /// Reads up to a NUL or `limit` bytes, checked. Nothing if that failed the launch.
  std::optional<std::string> loadString(unsigned lane, uint64_t address, size_t limit = SIZE_MAX) const;

  const Op& op;
  Warp& warp;
  const Mask lanes;

 private:
  void readArgument(size_t n, unsigned lane, void* value, size_t size) const;
};

/// Null if neither the emulator nor its host supplies `name`.
Builtin findBuiltin(const Machine& machine, std::string_view name);

/// `vprintf`
void printFormatted(BuiltinCall& call);

}  // namespace cudaemu::emulator
