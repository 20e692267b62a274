#include "ptx/passes/lay_out_blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ptx/ir/cfg.h"
#include "ptx/ir/error.h"

namespace cudaemu::ptx {
namespace {

/// The time and memory that it takes grow as the square of the depth.
constexpr unsigned kDeepestLoop = 4096;

class Layout {
 public:
  explicit Layout(Function& function) : function_(function), cfg_(function), region_(cfg_.blocks.size(), kNone) {}

  void run() {
    const std::vector<BlockId> reachable = reversePostOrder();
    for (const BlockId block : reachable) region_[block] = 0;
    order(reachable);
    rewrite();
  }

 private:
  /// A block, or the latch that ends the loop headed by that block.
  struct Item {
    BlockId block;
    bool isLatch;
  };

  /// Later successors are searched first, which keeps the text's order where it is already good.
  std::vector<BlockId> reversePostOrder() const {
    std::vector<BlockId> result;
    std::vector<bool> seen(cfg_.blocks.size());
    std::vector<std::pair<BlockId, std::vector<BlockId>>> path;
    const auto enter = [&](BlockId block) {
      seen[block] = true;
      std::ranges::sort(path.emplace_back(block, cfg_.blocks[block].successors).second);
    };
    for (enter(0); !path.empty();) {
      auto& [block, pending] = path.back();
      if (pending.empty()) {
        result.push_back(block);
        path.pop_back();
        continue;
      }
      const BlockId next = pending.back();
      pending.pop_back();
      if (!seen[next]) enter(next);
    }
    std::ranges::reverse(result);
    return result;
  }

  /// Moves `head`, and the blocks of its region that reach it, to a new region. Returns whether they form a loop.
  bool gatherLoop(BlockId head) {
    const uint32_t outer = region_[head];
    const uint32_t inner = ++regions_;
    bool loops = false;
    region_[head] = inner;
    for (std::vector<BlockId> pending{head}; !pending.empty();) {
      const BlockId block = pending.back();
      pending.pop_back();
      for (const BlockId from : cfg_.blocks[block].predecessors) {
        loops |= from == head || region_[from] == outer;
        if (region_[from] != outer) continue;
        region_[from] = inner;
        pending.push_back(from);
      }
    }
    return loops;
  }

  /// In reverse post-order, what reaches a block and is not yet placed is its strongly connected component.
  void order(std::vector<BlockId> reachable) {
    struct Level {
      BlockId head;
      std::vector<BlockId> blocks;
      ptrdiff_t next = 0;
    };
    std::vector<Level> nest;
    for (nest.push_back({kNone, std::move(reachable)}); !nest.empty();) {
      Level& level = nest.back();
      const auto at = level.blocks.begin() + level.next++;
      if (at == level.blocks.end()) {
        if (level.head != kNone) items_.push_back({level.head, true});
        nest.pop_back();
        continue;
      }
      const BlockId head = *at;
      if (region_[head] == kNone) continue;
      const bool loops = gatherLoop(head);
      const uint32_t loop = std::exchange(region_[head], kNone);
      items_.push_back({head, false});
      if (!loops) continue;
      if (nest.size() > kDeepestLoop)
        throw Error(fmt::format("loops in {} are nested more than {} deep", function_.name, kDeepestLoop));
      std::vector<BlockId> body;
      std::copy_if(at, level.blocks.end(), std::back_inserter(body),
                   [&](BlockId each) { return region_[each] == loop; });
      nest.push_back({head, std::move(body)});
    }
  }

  uint32_t addLabel(uint32_t position = kNone) {
    function_.labels.push_back({"$layout" + std::to_string(function_.labels.size()), position});
    return static_cast<uint32_t>(function_.labels.size() - 1);
  }

  void append(std::string_view spelling, std::vector<Operand> operands) {
    Instruction added{Mnemonic::parse(spelling), std::move(operands)};
    if (!code_.empty()) std::tie(added.location, added.line) = std::pair(code_.back().location, code_.back().line);
    code_.push_back(std::move(added));
  }

  uint32_t here() const { return static_cast<uint32_t>(code_.size()); }

  uint32_t labelOf(BlockId block) {
    if (starts_[block] != kNone) {  // A back edge.
      if (latchLabels_[block] == kNone) latchLabels_[block] = addLabel();
      ++backEdges_[block];
      return latchLabels_[block];
    }
    if (blockLabels_[block] == kNone) blockLabels_[block] = addLabel();
    return blockLabels_[block];
  }

  bool isBack(const Instruction& instruction, BlockId head) const {
    return instruction.opcode() == Opcode::Bra && instruction.operands[0].index == latchLabels_[head];
  }

  /// Returns the block that control falls into, or kNone.
  BlockId emitBlock(BlockId id) {
    const BasicBlock& block = cfg_.blocks[id];
    starts_[id] = here();
    code_.insert(code_.end(), function_.instructions.begin() + block.begin, function_.instructions.begin() + block.end);
    if (block.begin != block.end) {
      if (const auto targets = branchTargets(function_, code_.back());
          code_.back().opcode() == Opcode::Bra && !targets.empty()) {
        const BlockId target = cfg_.blockAt[function_.labels[targets[0]].position];
        if (starts_[target] != kNone) code_.back().operands[0].index = labelOf(target);
      }
      if (!fallsThrough(code_.back())) return kNone;
    }
    if (id + 1 < cfg_.blocks.size()) return id + 1;
    append("ret", {});
    return kNone;
  }

  void rewrite() {
    const size_t oldLabels = function_.labels.size();
    BlockId falling = kNone;
    for (const auto [block, isLatch] : items_) {
      const bool endsLoop = isLatch && backEdges_[block] == 1 && falling != block && isBack(code_.back(), block);
      if (endsLoop) {  // The loop's one back edge is already last, so it needs no latch.
        function_.labels[latchLabels_[block]].position = starts_[block];
        continue;
      }
      if (falling != kNone && (falling != block || isLatch)) append("bra", {Operand::ofLabel(labelOf(falling))});
      falling = isLatch ? emitLatch(block) : emitBlock(block);
    }
    if (falling != kNone) append("bra", {Operand::ofLabel(labelOf(falling))});
    for (size_t id = 0; id < oldLabels; ++id) {
      uint32_t& position = function_.labels[id].position;
      const BlockId block = cfg_.blockAt[position];
      position = starts_[block] == kNone ? here() : starts_[block] + position - cfg_.blocks[block].begin;
    }
    for (BlockId block = 0; block < cfg_.blocks.size(); ++block) {
      if (blockLabels_[block] != kNone) function_.labels[blockLabels_[block]].position = starts_[block];
    }
    function_.instructions = std::move(code_);
  }

  BlockId emitLatch(BlockId head) {
    if (latchLabels_[head] == kNone) return kNone;  // Only `brx.idx` goes back.
    const bool alreadyLast = backEdges_[head] == 1 && isBack(code_.back(), head);
    function_.labels[latchLabels_[head]].position = alreadyLast ? starts_[head] : here();
    if (!alreadyLast) append("bra", {Operand::ofLabel(addLabel(starts_[head]))});
    return kNone;
  }

  Function& function_;
  ControlFlowGraph cfg_;
  std::vector<uint32_t> region_;  ///< By block; kNone once it is placed.
  uint32_t regions_ = 0;
  std::vector<Item> items_;
  std::vector<Instruction> code_;
  std::vector<uint32_t> starts_ = region_;
  std::vector<uint32_t> blockLabels_ = region_;
  std::vector<uint32_t> latchLabels_ = region_;
  std::vector<unsigned> backEdges_ = std::vector<unsigned>(region_.size());
};

}  // namespace

void layOutBlocks(Function& function) { Layout(function).run(); }

}  // namespace cudaemu::ptx
