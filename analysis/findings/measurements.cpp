#include "analysis/findings/measurements.h"

namespace cudaemu::analysis {

Counts& Counts::operator+=(const Counts& other) {
  for (const auto& [name, field] : kCountNames) this->*field += other.*field;
  for (const auto& [name, count] : other.mix) mix[name] += count;
  return *this;
}

uint64_t KernelProfile::launchCount() const {
  uint64_t sum = 0;
  for (const auto& [shape, count] : launches) sum += count;
  return sum;
}

Counts KernelProfile::total() const {
  Counts sum;
  for (const auto& [line, counts] : lines) sum += counts;
  return sum;
}

void Measurements::merge(const Measurements& other) {
  for (const auto& [signature, added] : other.profile) {
    KernelProfile& kernel = profile[signature];
    kernel.function = added.function;
    kernel.blocks += added.blocks;
    for (const auto& [shape, count] : added.launches) kernel.launches[shape] += count;
    for (const auto& [line, counts] : added.lines) kernel.lines[line] += counts;
  }
  kernelTimes.insert(kernelTimes.end(), other.kernelTimes.begin(), other.kernelTimes.end());
  for (const auto& [folder, added] : other.traces) {
    TraceSummary& trace = traces[folder];
    trace = {added.format, trace.launches + added.launches, trace.instructions + added.instructions};
  }
}

}  // namespace cudaemu::analysis
