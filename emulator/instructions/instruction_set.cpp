#include "emulator/execution/instruction_set.h"

#include "emulator/execution/operands.h"
#include "emulator/execution/ranges.h"
#include "emulator/instructions/async/async.h"
#include "emulator/instructions/families.h"
#include "emulator/instructions/lanewise.h"
#include "emulator/instructions/textures/instructions.h"

namespace cudaemu::emulator {
namespace {

using ptx::Family;
using ptx::Opcode;

void decodeArithmetic(Decoder& decoder) {
  if (!ptx::isFloat(decoder.type())) return decodeInteger(decoder);
  const ptx::Mnemonic& mnemonic = decoder.site().mnemonic();
  return mnemonic.has("approx") || mnemonic.has("full") ? decodeApproximation(decoder) : decodeFloat(decoder);
}

/// `ptx::splitComposites` puts this before the two halves of an access of 32 bytes.
struct WideAlignment {
  AddressOperand address;

  bool run(const Op& op, Warp& warp) const {
    const PerLane<uint64_t> addresses = addressesIn(warp, address);
    for (const unsigned lane : LanesOf{warp.active}) {
      if (addresses[lane] % 32 == 16)
        return reportBadAccess(warp, {op.site, AccessKind::Load, address.space, 32, 32}, lane, addresses[lane]);
    }
    return true;
  }
};

/// These only steer a GPU's caches. What `discard` leaves in memory is unspecified, so the old bytes will do.
void decodeHint(Decoder& decoder) {
  const ptx::Space space = decoder.takeSpace();
  if (decoder.take("of32")) return emitDetailed(decoder, WideAlignment{decoder.address(decoder.operand(0), space)});
  decoder.takeCacheHints();
  decoder.takeOneOf({"L1", "L2", "tensormap"});
}

const Op* refuseMultimemLoad(const Op& op, Warp& warp) {
  return warp.fail(op, FaultKind::InvalidAddress, "it needs a multicast address, and this device makes none");
}

/// On ordinary memory `multimem.ld_reduce` faults, whatever it would reduce.
void decodeMultimemLoad(Decoder& decoder) {
  if (!decoder.take("ld_reduce")) Decoder::unsupported();
  decoder.requireOneOf({"add", "min", "max", "and", "or", "xor"});
  decoder.take("acc::f32");
  decoder.takeOrdering();
  decoder.takeSpace();
  decoder.takeVectorSize();
  decoder.type();
  decoder.emit(refuseMultimemLoad);
}

void decodeMemory(Decoder& decoder) {
  switch (decoder.opcode()) {
    case Opcode::Ld:
    case Opcode::Ldu: return decodeLoad(decoder);
    case Opcode::St: return decodeStore(decoder);
    case Opcode::Atom:
    case Opcode::Red: return decodeAtomic(decoder);
    case Opcode::Applypriority:
    case Opcode::Discard:
    case Opcode::Prefetch: return decodeHint(decoder);
    case Opcode::Multimem: return decodeMultimemLoad(decoder);
    default: return decodeBulkStore(decoder);
  }
}

void decodeInstruction(Decoder& decoder) {
  switch (ptx::factsOf(decoder.opcode()).family) {
    case Family::Arithmetic: return decodeArithmetic(decoder);
    case Family::Logic: return decodeLogic(decoder);
    case Family::Compare: return decodeCompare(decoder);
    case Family::Convert: return decodeConvert(decoder);
    case Family::Move:
      return decoder.opcode() == Opcode::ClcQueryCancel ? decodeQueryCancel(decoder) : decodeMove(decoder);
    case Family::Memory: return decodeMemory(decoder);
    case Family::Async: return decodeAsync(decoder);
    case Family::Stack: return decodeStack(decoder);
    case Family::Video: return decodeVideo(decoder);
    case Family::Control: return decodeControl(decoder);
    case Family::Synchronise: return decodeSynchronise(decoder);
    case Family::Collective: return decodeCollective(decoder);
    case Family::Matrix: return decodeMatrix(decoder);
    case Family::Texture: return decodeTexture(decoder);
  }
}

const Op* invert(const Op& op, Warp& warp) {
  warp.setPredicate(op.slots[0], ~warp.predicate(op.slots[1]));
  return op.next();
}

const Op* frameAddress(const Op& op, Warp& warp) {
  writeToAll<uint64_t>(warp, op.slots[0], warp.frame().base + static_cast<uint64_t>(op.immediate));
  return op.next();
}

constexpr auto kNarrow = [](uint64_t a) { return static_cast<uint32_t>(a); };
constexpr auto kWidenSigned = [](int32_t a) { return int64_t{a}; };
constexpr auto kWidenUnsigned = [](uint32_t a) { return uint64_t{a}; };

}  // namespace

// No code of a SIMD build may run before it is chosen, so nothing in this folder has a static constructor.
extern "C" constinit const InstructionSet CUDAEMU_INSTRUCTION_SET{
    simd::kName, decodeInstruction, readSpecial, handlerOf(kNarrow), handlerOf(kWidenSigned), handlerOf(kWidenUnsigned),
    invert,      frameAddress,
};

}  // namespace cudaemu::emulator
