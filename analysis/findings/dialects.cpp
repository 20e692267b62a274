#include "analysis/findings/dialects.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <span>

namespace cudaemu::analysis {
namespace {

using Phrase = std::pair<std::string_view, std::string_view>;

// They are applied in order, and none makes another's first half.
constexpr std::array kTritonPhrases{
    Phrase{"__syncthreads()", "tl.debug_barrier()"},
    Phrase{"__syncwarp()", "tl.debug_barrier()"},
    Phrase{"atomicAdd() for atomicAdd_block(), or cuda::thread_scope_device", "scope=\"gpu\""},
    Phrase{"atomicAdd()", "tl.atomic_add"},
    Phrase{" block", " program"},
};
constexpr std::array kNumbaPhrases{
    Phrase{"__syncthreads()", "cuda.syncthreads()"}, Phrase{"__syncwarp()", "cuda.syncwarp()"},
    Phrase{"__threadfence", "cuda.threadfence"},     Phrase{"__ballot_sync()", "cuda.ballot_sync()"},
    Phrase{"atomicAdd()", "cuda.atomic.add()"},      Phrase{"cudaMemset()", "cuda.to_device()"},
};
/// PyTorch and CuPy agree on these.
constexpr std::array kPythonHostPhrases{
    Phrase{"cudaStreamWaitEvent()", "stream.wait_event()"},
    Phrase{"cudaStreamSynchronize()", "stream.synchronize()"},
    Phrase{"cudaEventSynchronize()", "event.synchronize()"},
};

enum class Language : uint8_t { Cuda, Triton, Numba };

bool isInPython(const FindingSite& site) {
  return std::ranges::any_of(site.stack, [](const StackFrame& frame) { return frame.file.ends_with(".py"); });
}

/// Numba gives a kernel a C++ signature, and Triton only a name. So does CuTe's DSL, whose words are those of C++.
Language languageOf(const Finding& finding) {
  const auto isOfPythonKernel = [](const FindingSite& site) { return site.thread && isInPython(site); };
  if (std::ranges::none_of(finding.sites, isOfPythonKernel) || finding.kernel.starts_with("kernel_cutlass"))
    return Language::Cuda;
  const bool hasSignature = finding.kernel.find('(') != std::string::npos || finding.kernel.starts_with("_Z");
  return hasSignature ? Language::Numba : Language::Triton;
}

void reword(Finding& finding, std::span<const Phrase> phrases) {
  for (const auto& [theirs, ours] : phrases) {
    boost::replace_all(finding.hint, theirs, ours);
    for (std::string& note : finding.notes) boost::replace_all(note, theirs, ours);
  }
}

/// A Triton programmer has no threads to speak of, and no fences.
void adviseOnTritonRace(Finding& race) {
  const FindingSite& first = race.sites[0];
  const FindingSite& second = race.sites[1];
  if (race.distance == Distance::Blocks) {
    // Most of a kernel's barriers are the compiler's, as within tl.sum.
    std::string& note = race.notes.back();
    if (note.ends_with("holds only one block.")) note.erase(note.rfind(" The __syncthreads()"));
    if (race.hint.find("__threadfence") != std::string::npos || race.hint.starts_with("leave sem=")) {
      race.hint =
          "leave sem= and scope= of the lock's or the flag's atomics at their defaults, and put "
          "tl.debug_barrier() before the one that releases";
    } else {
      race.hint =
          "let one program own these elements, or combine the programs' values with an atomic such as "
          "tl.atomic_add, or use two launches";
    }
    return;
  }
  race.notes.back() = "Both are in one program. Its threads share the elements out, and need not run in step.";
  if (first.role == second.role && first.stack == second.stack) {
    race.hint = "two of the store's pointers are equal; leave one out with mask=, or combine them with tl.atomic_add";
  } else {
    race.hint = fmt::format("put tl.debug_barrier() between the {}",
                            first.role == second.role ? "two stores" : "load and the store");
  }
}

void adviseOnTriton(Finding& finding) {
  const FindingSite& access = finding.sites[0];
  const auto isPlain = [](const FindingSite& site) {
    return !site.thread || site.instruction.find(".bulk") == std::string::npos;
  };
  const bool isGlobal = access.instruction.find(".global") != std::string::npos;
  if (!isGlobal || !std::ranges::all_of(finding.sites, isPlain)) return;
  if (finding.kind == "global-race" && finding.distance != Distance::None && !finding.notes.empty()) {
    adviseOnTritonRace(finding);
  } else if (finding.kind == "out-of-bounds" || finding.kind == "invalid-address") {
    finding.hint = "give it a mask= that is false outside the tensor; if it has one, check its bounds and the strides";
  } else if (finding.kind == "uninitialized-read") {
    finding.hint = "fill the tensor first, as with zeros() in place of empty(), or leave those elements out with mask=";
  }
}

}  // namespace

void translate(Finding& finding) {
  const Language language = languageOf(finding);
  if (language == Language::Numba) reword(finding, kNumbaPhrases);
  if (std::ranges::any_of(finding.sites, isInPython)) reword(finding, kPythonHostPhrases);
  if (language != Language::Triton) return;
  if (finding.cause.empty()) finding.cause = finding.message;
  boost::replace_last(finding.cause, ", block (", ", program (");
  adviseOnTriton(finding);
  reword(finding, kTritonPhrases);
}

std::string_view wordForBlock(const Finding& finding) {
  return languageOf(finding) == Language::Triton ? "program" : "block";
}

}  // namespace cudaemu::analysis
