#pragma once

// How a process that has used CUDA ends. None of this starts the emulator without need.
namespace cudaemu::device {

/// Waits a while for the device.
void finishQueuedWork();

/// Lets queued work end, writes the report, and gives the status that the process should exit with.
int conclude(int programStatus);
/// The status for `_exit`, which writes no final report. Safe in a signal handler, and after `vfork`.
int concludeWithoutHandlers(int programStatus);
/// Lets queued work end. With no launcher to keep a verdict that fails, it ends the process with that. Safe likewise.
void concludeBeforeExec();

/// For a run that is cut short: gives out what kernels have printed, and the refusals that the program has ignored.
void tellWhatIsHeld();

}  // namespace cudaemu::device
