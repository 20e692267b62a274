#pragma once

#include <mutex>

#include "emulator/device.h"
#include "emulator/scheduling/operation.h"

// The emulator's state in this process. The first call that needs it makes it; a bad configuration ends the process
// there.

namespace cudaemu::analysis {
class Collector;
}  // namespace cudaemu::analysis

namespace cudaemu::config {
struct Configuration;
}  // namespace cudaemu::config

namespace cudaemu::model {

class Gpu;

/// Guards all of model/. Each API call holds it, except while it waits for the device.
std::mutex& modelMutex();

const config::Configuration& configuration();
analysis::Collector& collector();
emulator::Machine& machine();
const Gpu& gpu();
int deviceCount();
/// Whether CUDA_LAUNCH_BLOCKING is set.
bool launchesBlock();
void countLaunch();
/// Whether the launches made from now on are traced and profiled, if that is asked for.
void setMeasuring(bool isOn);

/// The API call that this thread is in, and where the program made it.
emulator::HostStack caller();

/// Waits as the program asked: all that this thread does later follows the operation. Null is no wait.
void waitFor(const emulator::OperationPtr& operation);
/// Waits for our own reasons, which promise the program no order.
void waitQuietlyFor(const emulator::OperationPtr& operation);

/// Whether this process was forked after CUDA had started. As with a GPU, it cannot use CUDA.
bool isForkedChild();
/// Lets queued work end, writes the report, and gives the status that the process should exit with.
int conclude(int programStatus);
/// The status for `_exit`, which writes no final report. Safe in a signal handler, and after `vfork`.
int concludeInHaste(int programStatus);
/// Lets queued work end. With no launcher to keep a verdict that fails, it ends the process with that. Safe likewise.
void concludeBeforeExec();

}  // namespace cudaemu::model
