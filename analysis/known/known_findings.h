#pragma once

#include <string_view>

#include "analysis/known/library_code.h"

namespace cudaemu::analysis {

struct Race;

/// What a library does against the letter of the rules, even in a correct program. A row of the table in the source
/// file.
struct KnownFinding;

/// The row that the kernel, the two places in the code and the sort of race fit, if any.
const KnownFinding* knownRaceAt(const Race& race, const AccessPair& pair);
/// Whether the threads and the memory of this sighting fit too. Another at the same places may be a user's bug.
bool explains(const KnownFinding& known, const Race& race, const emulator::Launch& launch);
/// Whether a known race of the kernel may stand for an order among its blocks.
bool hasKnownBlockOrder(const emulator::Kernel& kernel);

/// The row that a race in tensor memory fits, if any.
const KnownFinding* knownTensorRaceAt(const AccessPair& pair, bool isWarning);

/// The row that a use of an unwritten value fits, if any.
const KnownFinding* knownUseIn(const emulator::Kernel& kernel, const emulator::UndefinedUse& use);

/// The row that an access out of bounds fits, if any.
const KnownFinding* knownOverrunIn(const emulator::Kernel& kernel, const emulator::Fault& fault);

/// The row that a dependent launch fits, if it has read what `predecessor` writes before waiting for it.
const KnownFinding* knownEarlyReadIn(const emulator::Kernel& kernel, const emulator::Kernel& predecessor);

uint32_t numberOf(const KnownFinding& known);
std::string_view reasonOf(const KnownFinding& known);

}  // namespace cudaemu::analysis
