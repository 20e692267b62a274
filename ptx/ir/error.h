#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace cudaemu::ptx {

/// Device code that cannot be read or linked.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// `what()` is "LINE:COLUMN: cause".
class SyntaxError : public Error {
 public:
  SyntaxError(uint32_t line, uint32_t column, const std::string& cause)
      : Error(std::to_string(line) + ':' + std::to_string(column) + ": " + cause) {}
};

/// An error that NVIDIA's assembler is sure to find too. Any other may be a gap in our grammar, or a limit of ours.
class InvalidPtx : public SyntaxError {
 public:
  using SyntaxError::SyntaxError;
};

}  // namespace cudaemu::ptx
