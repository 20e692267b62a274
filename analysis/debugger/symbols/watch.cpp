#include "analysis/debugger/symbols/watch.h"

#include <algorithm>
#include <utility>

#include "analysis/debugger/expressions/error.h"
#include "emulator/tool/launch.h"
#include "emulator/tool/views.h"

namespace cudaemu::analysis::debugger {
namespace {

bool isConstant(const Expression& expression) {
  return expression.kind != Expression::Kind::Name && std::ranges::all_of(expression.operands, isConstant);
}

/// The address by which every block of the cluster reaches what `block` finds at `address`.
uint64_t inCluster(const emulator::BlockView& block, uint64_t address) {
  const uint64_t offset = address - emulator::kSharedWindow;
  if (offset >= emulator::kSharedLimit) return address;
  return emulator::kSharedWindow + emulator::sharedAddressIn(block.rank, static_cast<uint32_t>(offset));
}

}  // namespace

Watch::Watch(Expression expression, Thread& thread)
    : expression_(std::move(expression)),
      value_(evaluate(expression_, thread)),
      lane_(thread.lane),
      depth_(thread.selected),
      level_(thread.level()),
      calls_(level_.frame->depth) {
  const bool isInMemory = value_.home == Value::Home::Memory;
  if (!isInMemory && isConstant(expression_)) throw Error("a constant never changes");
  if (value_.absence == nullptr) value_ = load(value_, thread);
  isPrivate_ = !isInMemory || emulator::inWindow(value_.address, emulator::kLocalWindow) ||
               emulator::inWindow(value_.address, emulator::kParamWindow);
  if (isPrivate_ || emulator::inWindow(value_.address, emulator::kSharedWindow)) warp_ = &thread.warp;
}

bool Watch::belongsTo(const emulator::BlockView& block) const { return warp_ != nullptr && &warp_->block == &block; }

bool Watch::concerns(const emulator::WarpView& warp, emulator::Mask lanes, const ptx::Instruction& executed) const {
  if (isPrivate_) return &warp == warp_ && emulator::hasLane(lanes & warp.alive(), lane_);
  return (executed.hasEffect(ptx::kWrites) || executed.opcode() == ptx::Opcode::Call) &&
         (warp_ == nullptr || &warp.block.cluster == &warp_->block.cluster);
}

/// Null while the thread is in some other scope.
std::optional<Value> Watch::read(Thread& thread) const {
  if (isPrivate_ && thread.stack.back().frame->depth < calls_) throw Error("its function has returned");
  if (value_.home == Value::Home::Memory) {
    Value now = value_;
    const bool isRemote = warp_ != nullptr && &thread.warp.block != &warp_->block;
    thread.read(isRemote ? inCluster(warp_->block, now.address) : now.address, now.bytes);
    return now;
  }
  if (depth_ >= thread.stack.size() || !thread.stack[depth_].isSameCall(level_)) return std::nullopt;
  thread.selected = depth_;
  try {
    Value now = load(evaluate(expression_, thread), thread);
    now.home = Value::Home::None;
    return now;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The last lane whose address lies nearest below the first byte that changed.
unsigned Watch::writerAmong(Thread& thread, emulator::Mask lanes, const emulator::Site& site, const Value& now) const {
  const std::vector<ptx::Operand>& operands = site.instruction->operands;
  const auto address = std::ranges::find(operands, ptx::Operand::Kind::Address, &ptx::Operand::kind);
  if (address == operands.end() || address->elements.empty() || site.routine != thread.warp.frame().routine->routine)
    return emulator::firstLane(lanes);
  const uint64_t changed =
      (warp_ == nullptr ? now.address : inCluster(warp_->block, now.address)) +
      static_cast<uint64_t>(std::ranges::mismatch(now.bytes, value_.bytes).in1 - now.bytes.begin());
  // Of lanes that store to one address the last prevails. An atomic's first lane makes the first change.
  const bool prefersLast = site.instruction->opcode() == ptx::Opcode::St;
  std::pair<uint64_t, unsigned> best{UINT64_MAX, emulator::firstLane(lanes)};
  for (const unsigned lane : emulator::LanesOf{lanes}) {
    const uint64_t own = emulator::windowOf(site.mnemonic().space()) + static_cast<uint64_t>(address->value) +
                         valueIn(thread.warp, address->elements[0], lane);
    const uint64_t distance = changed - inCluster(thread.warp.block, own);
    if (distance < best.first || (distance == best.first && prefersLast)) best = {distance, lane};
  }
  return best.second;
}

std::optional<Watch::Change> Watch::check(Thread& thread, emulator::Mask lanes, const emulator::Site* executed) {
  std::optional<Value> now = read(thread);
  if (!now || (now->bytes == value_.bytes && value_.absence == nullptr)) return std::nullopt;
  const unsigned writer = isPrivate_ || executed == nullptr ? lane_ : writerAmong(thread, lanes, *executed, *now);
  Change change{toText(value_, thread), toText(*now, thread), writer};
  value_ = std::move(*now);
  if (value_.bitSize != 0 && change.before == change.after) return std::nullopt;
  return change;
}

}  // namespace cudaemu::analysis::debugger
