#pragma once

#include <regex.h>

#include <string>

namespace cudaemu::analysis {

/// A POSIX extended regular expression.
class Regex {
 public:
  explicit Regex(const std::string& text) : status_(regcomp(&compiled_, text.c_str(), REG_EXTENDED | REG_NOSUB)) {}
  Regex(const Regex&) = delete;
  Regex& operator=(const Regex&) = delete;
  ~Regex() {
    if (isValid()) regfree(&compiled_);
  }

  bool isValid() const { return status_ == 0; }
  bool isIn(const std::string& text) const {
    return isValid() && regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  regex_t compiled_{};
  int status_;
};

}  // namespace cudaemu::analysis
