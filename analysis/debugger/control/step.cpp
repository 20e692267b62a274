#include "analysis/debugger/control/step.h"

#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {

Step::Step(const Resume& resume, const Stop& from)
    : kind(resume.kind), count(resume.count), block(resume.block), thread(resume.thread) {
  const Thread focus = from.focus();
  const bool isOfFrame = kind == Resume::Kind::Next || kind == Resume::Kind::Finish;
  start_ = focus.stack;
  start_.resize(isOfFrame ? focus.selected + 1 : start_.size() - from.hidden, start_[0]);
  startDepth_ = start_.back().frame->depth;
  if (kind == Resume::Kind::Fetch) {
    isInSameBlock_ = block == focus.warp.block.index();
    return;
  }
  block = focus.warp.block.index();
  thread = focus.warp.index * emulator::kWarpSize + focus.lane;
  hasLeft_ = focus.split == nullptr || focus.split->op != from.launch.program().start(*focus.stack.back().site);
}

bool Step::mayEndIn(const emulator::Frame& frame) const {
  return frame.depth <= startDepth_ ||
         (kind != Resume::Kind::Next && kind != Resume::Kind::Finish && kind != Resume::Kind::NextInstruction);
}

/// At the same instruction, or just past it if the thread goes another way, or where it would wait for the others.
std::optional<size_t> Step::endsFetch(const std::vector<Level>& now) const {
  const ptx::Opcode opcode = now.back().site->instruction->opcode();
  if (now.back().site == start_.back().site && now.size() >= start_.size())
    return now.back().frame->depth == startDepth_ ? now.size() - start_.size() : 0;
  const bool waits = isInSameBlock_ && (opcode == ptx::Opcode::BarSync || opcode == ptx::Opcode::BarRed);
  const bool exits = opcode == ptx::Opcode::Exit || (opcode == ptx::Opcode::Ret && now.back().frame->depth == 0);
  const bool isPast = now[0].position > start_[0].position && now[0].map->isStatement(now[0].position);
  return waits || exits || isPast ? std::optional(now.size() - ownLevels(now)) : std::nullopt;
}

std::optional<size_t> Step::endsAt(Thread& stepped) {
  const std::vector<Level>& now = stepped.stack;
  if (kind == Resume::Kind::Fetch) return endsFetch(now);
  if (isByInstruction()) return 0;

  size_t common = 0;
  while (common < std::min(now.size(), start_.size()) && now[common].isSameCall(start_[common])) ++common;
  const Level& inner = now.back();
  if (kind == Resume::Kind::Finish && common == now.size() && common == start_.size() &&
      inner.site->instruction->opcode() == ptx::Opcode::Ret)
    result = stepped.result();
  if (!inner.map->isStatement(inner.position)) return std::nullopt;

  // The toolkit's own functions are stepped over, unless the thread was stopped in one.
  const size_t visible = start_.back().place->isSystem ? now.size() : ownLevels(now);
  const bool hasReturned = common < start_.size();
  if (hasReturned && now[visible - 1].frame != inner.frame) return std::nullopt;
  if (hasReturned)
    return now.size() - std::min(visible, kind == Resume::Kind::Step && visible > common ? common + 1 : common);
  if (kind == Resume::Kind::Finish) return std::nullopt;
  const Place& before = *start_.back().place;
  const Place& after = *now[common - 1].place;
  if (after.line != before.line || after.file != before.file) return now.size() - common;
  if (kind != Resume::Kind::Step || visible <= common || now[visible - 1].frame != inner.frame) return std::nullopt;
  size_t entered = common;
  while (now[entered].frame != inner.frame || now[entered].place->isSystem) ++entered;
  return now.size() - entered - 1;
}

}  // namespace cudaemu::analysis::debugger
