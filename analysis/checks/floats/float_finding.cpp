#include "analysis/checks/floats/float_finding.h"

#include <fmt/format.h>

#include "analysis/source/memory.h"

namespace cudaemu::analysis {
namespace {

const char* hintOnFloat(const FloatCode::Step& step, const FloatOrigin& origin) {
  using enum ptx::Opcode;
  const ptx::Opcode opcode = origin.point.site->instruction->opcode();
  const bool isByZero = !origin.operands.empty() && (origin.operands.back() == "0" || origin.operands.back() == "-0");
  if (origin.isFromInfinities)
    return "handle the infinite case apart; in a softmax, that is a row that is masked entirely";
  if (((opcode == Div || opcode == Rcp) && isByZero) || step.isOfRemainder)
    return "the divisor is zero; test for that, or add a small constant to it";
  if (opcode == Rsqrt && isByZero) return "the argument is zero; add a small constant to it";
  if ((opcode == Sqrt || opcode == Rsqrt) && step.isOfMathFunction)
    return "the argument is outside the function's range; clamp it, as at zero for a root or to [-1, 1] for acos()";
  if (opcode == Sqrt || opcode == Rsqrt) return "the argument is negative; if rounding made it so, clamp it at zero";
  if (opcode == Cvt)
    return "the value is too large for the narrower type; scale or clamp it first, or keep it in a wider one";
  if (step.isOfExponential || opcode == Ex2)
    return "an exponential overflows; bound its argument, or in a softmax subtract the maximum first";
  if (opcode == Lg2 || (step.isOfMathFunction && opcode != Div))
    return "the math function's argument is outside its range; clamp it, as above zero for a logarithm or pow()'s base";
  return "the result is too large for its type; scale the values, or compute in a wider type";
}

}  // namespace

Finding describeFloatException(const FloatCode& code, const FloatOrigin& origin, const emulator::WarpView& warp,
                               const emulator::Access& store, unsigned lane) {
  const emulator::Site& site = *origin.point.site;
  std::vector sites{deviceSite("instruction", "makes " + origin.result, warp.launch(), origin.point)};
  if (store.site != &site)
    sites.push_back(deviceSite("write", "stores a result of it", warp.launch(), pointOf(warp, *store.site, lane)));
  const size_t writer = sites.size() - 1;
  addHistory(sites, *store.allocation);
  const std::string what = fmt::format("{} made from {}", origin.result == "NaN" ? "NaN" : "infinity",
                                       origin.isFromInfinities ? "infinities" : "finite values");
  Finding finding = launchFinding("float-exception", what, warp.launch(), std::move(sites));
  addTouch(finding, writer, *store.allocation, store.address(lane), store.size);
  const std::string operands = origin.operands.empty() ? "" : fmt::format(" from {}", fmt::join(origin.operands, ", "));
  finding.notes = {
      fmt::format("{}`{}` gives {}{}.", code[site].isOfMathFunction ? "Within a math function, " : "The instruction ",
                  site.mnemonic().spelling, origin.result, operands),
      fmt::format("That reaches byte {} of {}.", store.address(lane) - store.allocation->base,
                  describe(*store.allocation))};
  finding.hint = hintOnFloat(code[site], origin);
  if (origin.isFromInfinities) finding.severity = Severity::Warning;
  return finding;
}

}  // namespace cudaemu::analysis
