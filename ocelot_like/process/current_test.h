#pragma once

#include <mutex>

#include "analysis/findings/finding.h"

namespace cudaemu::process {

/// Which test is running, as a test framework's listener tells it. Any thread may use it.
class CurrentTest {
 public:
  void begin(std::string name);
  /// Gives the text of the failures that the processes which the test started have left for it.
  std::string end();

  /// This process, and the test that it is in.
  analysis::Producer producer() const;
  /// Leaves a failure's text for the test that started this process, if there is one and a launcher runs it.
  void failParentsTest(std::string_view text) const;

 private:
  std::string name() const;

  mutable std::mutex mutex_;
  std::string name_;
};

}  // namespace cudaemu::process
