#pragma once

#include "emulator/execution/decoder.h"
#include "emulator/instructions/tcgen05/dots.h"

// Each of these emits the ops of the decoder's instruction, or calls `Decoder::unsupported`.

namespace cudaemu::emulator {

void decodeInteger(Decoder& decoder);
void decodeFloat(Decoder& decoder);
void decodeHalf(Decoder& decoder);
void decodeApproximation(Decoder& decoder);
void decodeLogic(Decoder& decoder);
void decodeBitField(Decoder& decoder);
void decodeVideo(Decoder& decoder);
void decodeCompare(Decoder& decoder);
void decodeConvert(Decoder& decoder);
void decodeMove(Decoder& decoder);
void decodeLoad(Decoder& decoder);
void decodeStore(Decoder& decoder);
void decodeAtomic(Decoder& decoder);
void decodeStack(Decoder& decoder);
void decodeControl(Decoder& decoder);
void decodeSynchronise(Decoder& decoder);
void decodeCollective(Decoder& decoder);
void decodeMatrix(Decoder& decoder);
/// See `AddDots`.
void addDots(const DotRule& rule, const DotRows& rows, const Factor* column, uint32_t* accumulators);

Slot readSpecial(Decoder& decoder, ptx::SpecialRegister special, Width width);
/// Emits a read of the low 32 bits of a special register that `GridConstants::isUniform` does not cover.
void emitSpecial(Decoder& decoder, Slot to, ptx::SpecialRegister special);
/// Emits a copy, unless the register `to` can simply stand for a constant `from`.
void emitMove(Decoder& decoder, const ptx::Operand& to, Slot from, ptx::Type type);

}  // namespace cudaemu::emulator
