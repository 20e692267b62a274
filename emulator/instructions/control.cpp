// Control flow (PTX ISA 9.7.12).

#include <fmt/core.h>

#include "emulator/execution/block.h"
#include "emulator/execution/control_ops.h"
#include "emulator/execution/grid.h"
#include "emulator/instructions/builtins/builtins.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"
#include "emulator/program/image.h"
#include "ptx/ir/cfg.h"

namespace cudaemu::emulator {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Opcode;

/// Calls the module's function `index` in the lanes `chosen`. Returns whether the launch goes on.
bool callFunction(const Op& op, Warp& warp, uint32_t index, Mask chosen) {
  const Launch& launch = warp.launch();
  if (const uint32_t routine = launch.kernel().routineOf(index); routine != ptx::kNone && routine != 0) {
    return warp.enter(op, launch.program().routines[routine], chosen);
  }
  const std::string& name = launch.kernel().image().module().functions[index].name;
  const Builtin builtin = findBuiltin(launch.device().machine, name);
  if (builtin == nullptr) {
    warp.fail(op, FaultKind::Unsupported, fmt::format("it calls {}, which no loaded module defines", name));
    return false;
  }
  // A trial holds back what is printed, but could not undo the others.
  if (builtin != printFormatted && launch.screen() != nullptr) {
    warp.abandonTrial();
    return false;
  }
  BuiltinCall call(op, warp, chosen);
  builtin(call);
  if (warp.alive() == 0) return false;
  warp.schedule(chosen, op.next());
  return true;
}

const Op* callDirect(const Op& op, Warp& warp) {
  callFunction(op, warp, static_cast<uint32_t>(op.immediate), warp.active);
  return suspended();
}

const Op* callIndirect(const Op& op, Warp& warp) {
  const uint64_t* targets = warp.lanes<uint64_t>(op.slots[0]);
  const Image& image = warp.launch().kernel().image();
  for (Mask rest = warp.active; rest != 0;) {
    const uint64_t target = targets[firstLane(rest)];
    Mask same = 0;
    for (const unsigned lane : LanesOf{rest}) same |= targets[lane] == target ? laneBit(lane) : 0;
    rest &= ~same;
    const uint32_t index = image.functionAt(target);
    if (index == ptx::kNone || image.module().functions[index].isKernel) {
      warp.report({.kind = FaultKind::InvalidCall, .site = op.site, .lanes = same, .address = target});
      break;
    }
    if (!callFunction(op, warp, index, same)) break;
  }
  return suspended();
}

std::vector<Extent> placesOf(Decoder& d, const ptx::Operand& list) {
  std::vector<Extent> places;
  for (const ptx::Operand& element : list.elements) {
    if (!element.is(Kind::Local) || !d.routine().livesInFrame(element.index))
      Decoder::unsupported("it passes a value outside .param space");
    places.push_back({static_cast<uint32_t>(d.routine().addresses[element.index]),
                      static_cast<uint32_t>(d.routine().code.variables[element.index].size())});
  }
  return places;
}

void decodeCall(Decoder& d) {
  const size_t calleeAt = d.instruction().hasDestination() ? 1 : 0;
  const ptx::Operand& callee = d.operand(calleeAt);
  Call call;
  if (calleeAt != 0) call.results = placesOf(d, d.operand(0));
  if (calleeAt + 1 < d.operandCount()) call.arguments = placesOf(d, d.operand(calleeAt + 1));
  Op& op = callee.is(Kind::Function) ? d.emit(callDirect) : d.emit(callIndirect, {sourceAs<uint64_t>(d, calleeAt)});
  if (callee.is(Kind::Function)) op.immediate = d.kernel().image().definitionOf(callee.index);
  op.detail = d.keep(std::move(call));
}

void decodeBranch(Decoder& d) {
  const ptx::Instruction& instruction = d.instruction();
  if (!d.operand(0).is(Kind::Label)) Decoder::unsupported("its target is not a label");
  if (instruction.isGuarded()) {
    d.emit(branchIf, {d.source(ptx::Operand::ofRegister(instruction.guard), ptx::Type::Pred)}).flags =
        instruction.guardNegated ? kAllLanes : 0;
  } else {
    d.emit(branch);
  }
  d.jumpTo(d.operand(0).index);
}

/// The ops that follow are one `branch` for each label.
const Op* branchByIndex(const Op& op, Warp& warp) {
  const uint32_t* indices = warp.lanes<uint32_t>(op.slots[0]);
  for (const unsigned lane : LanesOf{warp.active}) {
    if (indices[lane] >= op.flags)
      return warp.fail(op, FaultKind::IllegalInstruction, "its index is past the list of labels");
  }
  const Op* leadersTarget = op.next()[indices[firstLane(warp.active)]].target();
  bool parts = false;
  for (const unsigned lane : LanesOf{warp.active}) {
    warp.schedule(laneBit(lane), op.next() + indices[lane]);
    parts |= op.next()[indices[lane]].target() != leadersTarget;
  }
  if (parts && op.site->isTallied()) ++warp.block.tallies[op.site->tally].partings;
  return suspended();
}

void decodeBranchByIndex(Decoder& d) {
  const std::vector<uint32_t> targets = ptx::branchTargets(d.routine().code, d.instruction());
  d.emit(branchByIndex, {sourceAs<uint32_t>(d, 0)}).flags = targets.size();
  for (const uint32_t label : targets) {
    d.emit(branch);
    d.jumpTo(label);
  }
}

const Op* exitThreads(const Op& /*op*/, Warp& warp) { return warp.exit(); }
const Op* returnToCaller(const Op& /*op*/, Warp& warp) { return warp.leave(); }
const Op* trap(const Op& op, Warp& warp) { return warp.fail(op, FaultKind::Trap); }
const Op* sleep(const Op& op, Warp& warp) { return warp.yield(op.next()); }

}  // namespace

void decodeControl(Decoder& d) {
  d.take("uni");
  switch (d.opcode()) {
    case Opcode::Bra: return decodeBranch(d);
    case Opcode::BrxIdx: return decodeBranchByIndex(d);
    case Opcode::Call: return decodeCall(d);
    case Opcode::Ret: d.emit(d.routine().code.isKernel ? exitThreads : returnToCaller); return;
    case Opcode::Exit: d.emit(exitThreads); return;
    case Opcode::Brkpt:
    case Opcode::Trap: d.emit(trap); return;
    case Opcode::Pmevent: d.take("mask"); return;
    case Opcode::Setmaxnreg:  // Registers are not scarce here.
      d.requireOneOf({"inc", "dec"});
      d.take("sync");
      d.take("aligned");
      d.type();
      return;
    case Opcode::Nanosleep:
      d.type();
      d.markPolling();
      d.emit(sleep);
      return;
    default: Decoder::unsupported();
  }
}

}  // namespace cudaemu::emulator
