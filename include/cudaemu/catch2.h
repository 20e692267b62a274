// Include this in one file of a Catch2 program, and a finding of cudaemu's fails the test case that caused it.
// With Catch2 2, it must come before catch.hpp, unless that file defines CATCH_CONFIG_MAIN or CATCH_CONFIG_RUNNER.

#ifndef CUDAEMU_CATCH2_H
#define CUDAEMU_CATCH2_H

#if !defined(TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED) && __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#define CUDAEMU_CATCH2_BASE Catch::EventListenerBase
#else
#ifndef TWOBLUECUBES_SINGLE_INCLUDE_CATCH_HPP_INCLUDED
#ifndef CATCH_CONFIG_EXTERNAL_INTERFACES
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#endif
#include <catch2/catch.hpp>
#endif
#define CUDAEMU_CATCH2_BASE Catch::TestEventListenerBase
#endif

#include <string>

#include "testing.h"

namespace cudaemu {

/// A case's totals are fixed before it is said to end, so this acts at the end of its outermost section.
class Catch2Listener : public CUDAEMU_CATCH2_BASE {
  using Base = CUDAEMU_CATCH2_BASE;

 public:
  using Base::Base;

  void sectionStarting(const Catch::SectionInfo& section) override {
    Base::sectionStarting(section);
    if (depth_++ == 0) cudaemu_test_begins(section.name.c_str());
  }

  void sectionEnded(const Catch::SectionStats& section) override {
    if (const char* failure = --depth_ == 0 ? cudaemu_test_ends() : nullptr) {
      Catch::AssertionHandler handler("cudaemu", section.sectionInfo.lineInfo, "",
                                      Catch::ResultDisposition::ContinueOnFailure);
      handler.handleMessage(Catch::ResultWas::ExplicitFailure, std::string(failure));
      complete(handler);
      // Reporters hear next. JUnit's leaves out a section that counts no assertion.
      ++const_cast<Catch::SectionStats&>(section).assertions.failed;
    }
    Base::sectionEnded(section);
  }

 private:
  /// Under --abort a failure throws, to leave a test that here has already ended.
  static void complete(Catch::AssertionHandler& handler) {
#ifdef __cpp_exceptions
    try {
      handler.complete();
    } catch (...) {
    }
#else
    handler.complete();
#endif
  }

  unsigned depth_ = 0;
};

CATCH_REGISTER_LISTENER(Catch2Listener)

}  // namespace cudaemu

#undef CUDAEMU_CATCH2_BASE

#endif
