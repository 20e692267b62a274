#pragma once

#include "analysis/findings/finding.h"

namespace cudaemu::analysis {

inline constexpr int kSuppressionsVersion = 1;
/// The `kind` of a suppression that accepts a reason for incompleteness.
inline constexpr std::string_view kIncompleteKind = "incomplete";

/// Hides the findings that fit all of its patterns. In those, `*` stands for any text, and an empty one fits all.
struct Suppression {
  std::string kind{};
  std::string kernel{};    ///< Its name, or its signature.
  std::string function{};  ///< In any frame of any site.
  std::string file{};      ///< Likewise. The whole path, or its last parts.
  std::string message{};
  std::string test{};
  std::string reason{};  ///< For people only.

  bool hides(const Finding& finding) const;
  bool accepts(std::string_view incompleteness, std::string_view inTest) const;
  /// "kind leak, file src/pool.cu"
  std::string patterns() const;
  auto operator<=>(const Suppression&) const = default;
};

inline constexpr std::array<std::pair<const char*, std::string Suppression::*>, 7> kSuppressionFields{{
    {"kind", &Suppression::kind},
    {"kernel", &Suppression::kernel},
    {"function", &Suppression::function},
    {"file", &Suppression::file},
    {"message", &Suppression::message},
    {"test", &Suppression::test},
    {"reason", &Suppression::reason},
}};

}  // namespace cudaemu::analysis
