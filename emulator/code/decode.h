#pragma once

#include <memory>
#include <vector>

namespace cudaemu::emulator {

class Kernel;
class Tool;
struct Program;

/// An instruction that we lack becomes an op that fails the launch if it is reached.
std::shared_ptr<const Program> decode(const Kernel& kernel, const std::vector<Tool*>& tools);

}  // namespace cudaemu::emulator
