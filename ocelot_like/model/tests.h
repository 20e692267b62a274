#pragma once

#include "analysis/findings/finding.h"

// Which test is running, as a test framework's listener tells it. None of this starts the emulator.

namespace cudaemu::model {

void beginTest(std::string name);
/// The text of what fails the test, in this process or in one that it started. Empty if nothing does.
std::string endTest();

/// This process, and the test that it is in.
analysis::Witness witness();
/// Leaves a failure's text for the test that started this process, if there is one and a launcher runs it.
void failParentsTest(std::string_view text);

}  // namespace cudaemu::model
