#pragma once

#include <memory>
#include <vector>

namespace cudaemu::emulator {

class Kernel;
class Tool;
struct Program;

/// The kernel decoded for these watchers. An instruction that we lack becomes an op that fails the launch if it is
/// reached.
std::shared_ptr<const Program> programFor(Kernel& kernel, const std::vector<Tool*>& tools);

}  // namespace cudaemu::emulator
