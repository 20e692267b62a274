#include "emulator/execution/spin_slice.h"

#include <algorithm>
#include <utility>

#include "emulator/program/flow.h"

namespace cudaemu::emulator {
namespace {

const ptx::Operand& addressOperandOf(const Site& transfer) {
  return transfer.instruction->operands[transfer.instruction->opcode() == ptx::Opcode::Ld ? 1 : 0];
}

}  // namespace

uint64_t addressGiven(const WarpView& warp, const Site& site, const ptx::Operand& address, unsigned lane) {
  const ptx::Operand& base = address.elements[0];
  const auto offset = static_cast<uint64_t>(address.value);
  if (base.is(ptx::Operand::Kind::Local) && site.routine->livesInFrame(base.index))
    return kLocalWindow + warp.frame().base + site.routine->addresses[base.index] + offset;
  const bool isVariable = base.is(ptx::Operand::Kind::Global) || base.is(ptx::Operand::Kind::Local);
  const uint64_t start =
      isVariable ? warp.launch().kernel().addressOf(*site.routine, base).value_or(0) : valueIn(warp, base, lane);
  return windowOf(site.mnemonic().space()) + start + offset;
}

bool SpinSlice::follow(const WarpView& warp, const Site& site, const Flow& flow) {
  using ptx::Opcode;
  const Opcode opcode = site.instruction->opcode();
  Node& node = nodes_[&site];
  if (!std::exchange(node.isKnown, true)) {
    linkRegisters(warp, site, node);
    if (site.readsClock()) spreadTime(node);
    if (opcode == Opcode::Bra && flow.matters[positionOf(warp, site)]) spreadBack(node);
  }
  bool isOutward = hasOutsideEffect(*site.instruction);
  if ((opcode == Opcode::Ld || opcode == Opcode::St) && !addressOperandOf(site).elements.empty()) {
    const bool isParameter = site.mnemonic().space() == ptx::Space::Param;
    if (isParameter) linkParameter(warp, site, node);
    isOutward = !isParameter && !linkLocalMemory(warp, site, node);
  } else if (opcode == Opcode::Call || opcode == Opcode::Ret) {
    WarpNotes& notes = warps_[&warp];
    notes.handover = &handovers_[&site];
    for (Node* argument : notes.arguments) link(*argument, *notes.handover);
    notes.arguments.clear();
  }
  if (isOutward && !std::exchange(node.isOutward, true)) spreadBack(node);
  return node.isOutward || (node.matters && !node.isTimed);
}

void SpinSlice::linkRegisters(const WarpView& warp, const Site& site, Node& node) {
  std::vector<ptx::RegisterId> ids;
  site.instruction->collectUses(ids);
  if (site.instruction->opcode() == ptx::Opcode::Ret && warp.frame().depth != 0) {
    for (const ptx::Operand& result : site.routine->code.returns) {
      if (result.is(ptx::Operand::Kind::Register)) ids.push_back(result.index);
    }
  }
  for (const ptx::RegisterId id : ids) {
    Register& each = registers_[{site.routine, id}];
    each.readers.push_back(&node);
    for (Node* writer : each.writers) link(*writer, node);
  }
  ids.clear();
  site.instruction->collectDefinitions(ids);
  for (const ptx::RegisterId id : ids) {
    Register& each = registers_[{site.routine, id}];
    each.writers.push_back(&node);
    for (Node* reader : each.readers) link(node, *reader);
  }
}

/// The values of one call are not told apart.
void SpinSlice::linkParameter(const WarpView& warp, const Site& site, Node& node) {
  WarpNotes& notes = warps_[&warp];
  if (site.instruction->opcode() == ptx::Opcode::St) return notes.arguments.push_back(&node);
  const ptx::Operand& base = addressOperandOf(site).elements[0];
  const auto isBase = [&](const ptx::Operand& parameter) { return parameter.index == base.index; };
  if (base.is(ptx::Operand::Kind::Local) && std::ranges::none_of(site.routine->code.parameters, isBase)) {
    if (notes.handover != nullptr) link(*notes.handover, node);
  } else if (warp.frame().depth != 0) {
    link(handovers_[warp.frame().call->site], node);
  }
}

/// Gives whether every lane's address is local.
bool SpinSlice::linkLocalMemory(const WarpView& warp, const Site& site, Node& node) {
  const ptx::Mnemonic& mnemonic = site.mnemonic();
  if (mnemonic.types.empty()) return false;
  const uint64_t size = uint64_t{ptx::bytesOf(mnemonic.types[0])} * mnemonic.vectorSize;
  auto& writers = warps_[&warp].writers;
  for (const unsigned lane : LanesOf{executingLanes(warp, *site.instruction)}) {
    const uint64_t address = addressGiven(warp, site, addressOperandOf(site), lane);
    if (!inWindow(address, kLocalWindow)) return false;
    for (uint64_t word = address / 4; word * 4 < address + size; ++word) {
      Node*& writer = writers[word][lane];
      // A load takes the word's value, and a narrow store keeps part of it.
      if (writer != nullptr && (mnemonic.opcode == ptx::Opcode::Ld || size < 4)) link(*writer, node);
      if (mnemonic.opcode == ptx::Opcode::St) writer = &node;
    }
  }
  return true;
}

void SpinSlice::link(Node& source, Node& user) {
  if (!user.sources.insert(&source).second) return;
  source.users.push_back(&user);
  if (user.matters) spreadBack(source);
  if (source.isTimed) spreadTime(user);
}

void SpinSlice::spreadBack(Node& from) {
  for (std::vector pending{&from}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    dependsOnTime_ = dependsOnTime_ || node.isTimed;
    if (!std::exchange(node.matters, true)) pending.insert(pending.end(), node.sources.begin(), node.sources.end());
  }
}

void SpinSlice::spreadTime(Node& from) {
  for (std::vector pending{&from}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    dependsOnTime_ = dependsOnTime_ || node.matters;
    if (!std::exchange(node.isTimed, true)) pending.insert(pending.end(), node.users.begin(), node.users.end());
  }
}

}  // namespace cudaemu::emulator
