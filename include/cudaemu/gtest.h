// Include this in any file of a GoogleTest program, and a finding of cudaemu's fails the test that caused it.

#ifndef CUDAEMU_GTEST_H
#define CUDAEMU_GTEST_H

#include <gtest/gtest.h>

#include <string>

#include "testing.h"

namespace cudaemu {

class GoogleTestListener : public ::testing::EmptyTestEventListener {
 public:
  /// Only the first call does anything.
  static bool install() {
    static const bool once = (::testing::UnitTest::GetInstance()->listeners().Append(new GoogleTestListener), true);
    return once;
  }

  void OnTestStart(const ::testing::TestInfo& test) override {
    cudaemu_test_begins((std::string(test.test_suite_name()) + '.' + test.name()).c_str());
  }

  // Listeners hear of the end in reverse order, so the printer has not yet called the test a pass.
  void OnTestEnd(const ::testing::TestInfo& test) override {
    if (const char* failure = cudaemu_test_ends()) ADD_FAILURE_AT(test.file(), test.line()) << failure;
  }
};

static const bool kHasGoogleTestListener = GoogleTestListener::install();

}  // namespace cudaemu

#endif
