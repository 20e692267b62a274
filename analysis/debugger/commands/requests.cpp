#include "analysis/debugger/commands/requests.h"

#include <fstream>
#include <iomanip>

namespace cudaemu::analysis::debugger {
namespace {

/// Each of these lists the fields once, for writing and for reading.
template <class Self, class Visit>
void visitBreakpoint(Self& self, Visit visit) {
  visit(self.description, self.spec.function, self.spec.file, self.spec.line, self.conditionText, self.isPending,
        self.isTemporary, self.isEnabled, self.hits, self.ignoreCount);
}

template <class Self, class Visit>
void visitAgenda(Self& self, Visit visit) {
  visit(self.lastNumber, self.allowsPending, self.stopsAtNextKernel, self.displays, self.sourceFolders,
        self.steppedKernels, self.wish, self.runArguments);
}

void put(std::ostream& out, const std::string& text) { out << std::quoted(text) << ' '; }
void put(std::ostream& out, const auto& number) { out << static_cast<uint64_t>(number) << ' '; }
void put(std::ostream& out, const std::vector<std::string>& texts) {
  put(out, texts.size());
  for (const std::string& text : texts) put(out, text);
}

void get(std::istream& in, std::string& text) { in >> std::quoted(text); }
template <class Number>
void get(std::istream& in, Number& number) {
  if (uint64_t value = 0; in >> value) number = static_cast<Number>(value);
}
void get(std::istream& in, std::vector<std::string>& texts) {
  size_t count = 0;
  get(in, count);
  for (texts.clear(); in && texts.size() < count;) get(in, texts.emplace_back());
}

}  // namespace

void Requests::save(const std::string& path) const {
  std::ofstream out(path);
  const auto write = [&](const auto&... fields) { (put(out, fields), ...); };
  visitAgenda(*this, write);
  for (const auto& [number, breakpoint] : breakpoints) {
    if (breakpoint.watch) continue;
    put(out, number);
    visitBreakpoint(breakpoint, write);
  }
}

void Requests::load(const std::string& path) {
  std::ifstream in(path);
  const auto read = [&](auto&... fields) { (get(in, fields), ...); };
  visitAgenda(*this, read);
  breakpoints.clear();
  for (unsigned number = 0; in >> number;) {
    Breakpoint& breakpoint = breakpoints[number];
    visitBreakpoint(breakpoint, read);
    if (!breakpoint.conditionText.empty()) breakpoint.condition = parseExpression(breakpoint.conditionText);
  }
}

}  // namespace cudaemu::analysis::debugger
