#include "analysis/checks/races/screen/method.h"

namespace cudaemu::analysis {

const char* describe(Doubt doubt) {
  switch (doubt) {
    case Doubt::None: return "passed";
    case Doubt::MeetingInWorker:
    case Doubt::Meeting: return "accesses meet in global memory";
    case Doubt::SharedRace: return "accesses meet in shared memory";
    case Doubt::UnwrittenShared: return "it loads unwritten shared memory";
    case Doubt::NoRepeats: return "its blocks use shared memory in too many ways";
    case Doubt::Unfit: return "its memory or its accesses do not suit the screen";
    case Doubt::FalsePremise: return "a pointer may have led out of its allocation";
    case Doubt::Emulator: break;
  }
  return "it faulted, used an undefined value, stored a NaN, waited, or made a call that cannot be undone";
}

void ScreenedKernel::learn(Doubt doubt, bool allowsEqualStores) {
  const bool isMeeting = doubt == Doubt::MeetingInWorker || doubt == Doubt::Meeting;
  if (doubt == Doubt::MeetingInWorker && !method.keepsOwners) {
    method.keepsOwners = true;
  } else if (isMeeting && allowsEqualStores && sorting.storesConstants() && !method.partsConstants) {
    method.partsConstants = true;
  } else if (doubt == Doubt::FalsePremise) {
    method.takesPremises = false;
  } else if (doubt == Doubt::UnwrittenShared) {
    method.shared = Method::Shared::Conflicts;
  } else if (doubt == Doubt::SharedRace || doubt == Doubt::NoRepeats) {
    method.shared = Method::Shared::Exact;
  } else {
    // Other data may pass, so it tries again, but ever more seldom.
    if (isMeeting) method.partsConstants = false;
    failures = std::min(failures + 1, 16U);
    untried = uint64_t{1} << 2 * failures;
  }
}

}  // namespace cudaemu::analysis
