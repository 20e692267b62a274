// `clusterlaunchcontrol` (PTX ISA 9.7.13.17 and 9.7.13.18).

#include <cstring>

#include "emulator/execution/cluster.h"
#include "emulator/execution/grid.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/async/async.h"

namespace cudaemu::emulator {
namespace {

/// The first block of the cancelled cluster, and then whether there is one.
using Response = std::array<uint32_t, 4>;
constexpr unsigned kIsCanceled = 3;

struct TryCancel {
  AddressOperand to;
  AddressOperand mbarrier;
  bool isForAll;

  bool respond(const Site& site, Warp& warp, unsigned lane, unsigned rank, const Response& response) const {
    const auto placeOf = [&](const AddressOperand& operand) {
      const uint64_t own = addressIn(warp, operand, lane);
      return rank == warp.block.rank ? own : kSharedWindow + sharedAddressIn(rank, static_cast<uint32_t>(own));
    };
    const ScatteredAccess store{{&site, AccessKind::Store, ptx::Space::SharedCluster, sizeof response, sizeof response},
                                Completion::Mbarrier,
                                static_cast<uint32_t>(placeOf(mbarrier))};
    const auto write = [&](std::byte* bytes) { std::memcpy(bytes, &response, sizeof response); };
    return store.make(warp, lane, placeOf(to), write) &&
           completeTransaction(warp, site, lane, placeOf(mbarrier), sizeof response);
  }

  bool run(const Op& op, Warp& warp) const {
    for (const unsigned lane : LanesOf{warp.active}) {
      const std::optional<Dim3> first = warp.block.grid.cancelCluster();
      const Response response = first ? Response{first->x, first->y, first->z, 1} : Response{~0U, ~0U, ~0U, 0};
      for (const Block& block : warp.block.cluster.blocks()) {
        if ((isForAll || &block == &warp.block) && !respond(*op.site, warp, lane, block.rank, response)) return false;
      }
    }
    return true;
  }
};

struct Query {
  Slot response;
  std::vector<Slot> results;
  unsigned first;

  uint32_t wordOf(const Warp& warp, unsigned lane, size_t n) const {
    return static_cast<uint32_t>(warp.lanes<uint64_t>(n < 2 ? response : response.highHalf())[lane] >> n % 2 * 32);
  }

  bool run(const Op& /*op*/, Warp& warp) const {
    Mask canceled = 0;
    for (const unsigned lane : LanesOf{warp.active}) {
      canceled |= wordOf(warp, lane, kIsCanceled) != 0 ? laneBit(lane) : 0;
      for (size_t n = 0; n < results.size() && first != kIsCanceled; ++n)
        warp.lanes<uint32_t>(results[n])[lane] = wordOf(warp, lane, first + n);
    }
    if (first == kIsCanceled) warp.setPredicate(results[0], canceled);
    return true;
  }
};

}  // namespace

void decodeTryCancel(Decoder& d) {
  d.take("async");
  d.take("mbarrier::complete_tx::bytes");
  d.type();
  const ptx::Space space = d.takeSpace();
  emitDetailed(
      d, TryCancel{d.address(d.operand(0), space), d.address(d.operand(1), space), d.take("multicast::cluster::all")});
}

void decodeQueryCancel(Decoder& d) {
  const unsigned what = d.requireOneOf(
      {"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z", "is_canceled", "get_first_ctaid"});
  Query query{d.source(d.operand(1), d.type(1)), {}, what % 4};
  for (const ptx::Operand& result : d.elements(0, what == 4 ? d.takeVectorSize() : 1))
    query.results.push_back(d.destination(result, d.type(0)));
  if (d.type(1) != ptx::Type::B128 || query.results.size() > 4 ||
      (what == kIsCanceled) != (d.type(0) == ptx::Type::Pred))
    Decoder::unsupported("its types do not fit");
  emitDetailed(d, std::move(query));
}

}  // namespace cudaemu::emulator
