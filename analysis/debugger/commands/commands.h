#pragma once

#include "analysis/debugger/commands/session.h"

namespace cudaemu::analysis::debugger {

/// Does one command line, and gives the line that would repeat it. Throws Error.
std::string obey(Session& session, std::string_view line);
/// See `Editor::Completer`.
std::vector<std::string> complete(Session& session, const std::string& line);

std::string_view trimmed(std::string_view text);
/// Removes the first word, and the blanks around it.
std::string_view takeWord(std::string_view& text);
/// Throws Error, which says that `what` was wanted.
uint64_t numberIn(std::string_view text, std::string_view what);
/// Turns FILE:LINE, LINE, FUNCTION or *PTX-LINE into a place that has code. That is null if the program's code is not
/// known yet. With `isOpening`, a function's place is its declaration.
std::pair<Spec, std::optional<Place>> locate(Session& session, std::string_view text, bool isOpening = false);
/// The names that `locate` knows.
std::vector<std::string> functionNames(Session& session);
std::vector<std::string> filePaths(Session& session);

/// Each takes the rest of its line.
using Command = void(Session& session, std::string_view arguments);

// breakpoint_commands.cpp
Command setBreakpoint, setTemporaryBreakpoint, setWatchpoint, deleteBreakpoints, enableBreakpoints, disableBreakpoints,
    setCondition, ignoreBreakpoint, showBreakpoints;

// data_commands.cpp
Command print, setVariable, showType, showLayout, examine, examineTensorMemory, display, undisplay, showLocals,
    showArguments, showRegisters, showLanes;

// code_commands.cpp
Command backtrace, selectFrame, moveUp, moveDown, list, disassemble, addSourceFolder;

// cuda_commands.cpp
Command moveFocus, showKernels, showBlocks, showWarps, showThreads, showLaneStates;

}  // namespace cudaemu::analysis::debugger
