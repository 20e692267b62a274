// `cp.async` and its groups, `st.async` and `red.async` (PTX ISA 9.7.9 and 9.7.13).

#include <cstring>

#include "emulator/execution/definedness/undefined_values.h"
#include "emulator/execution/operands.h"
#include "emulator/execution/scattered_access.h"
#include "emulator/instructions/async/async.h"
#include "emulator/memory/combine.h"

namespace cudaemu::emulator {
namespace {

using Event = Synchronisation::Kind;
using ptx::Opcode;
using ptx::Type;

template <uint32_t Size>
struct Copy {
  AddressOperand to;
  AddressOperand from;
  Slot sourceBytes;  ///< Zeros fill the rest.
  Slot ignoresSource;

  bool run(const Op& op, Warp& warp) const {
    using Piece = std::array<std::byte, Size>;
    PerLane<Piece> pieces{};
    const PerLane<uint64_t> sources = addressesIn(warp, from);
    const uint32_t* sizes = warp.lanes<uint32_t>(sourceBytes);
    for (Mask rest = warp.active & ~warp.predicate(ignoresSource); rest != 0;) {
      const uint32_t size = sizes[firstLane(rest)];
      Mask same = 0;
      for (const unsigned lane : LanesOf{rest}) same |= sizes[lane] == size ? laneBit(lane) : 0;
      rest &= ~same;
      if (size > Size)
        return warp.report({FaultKind::IllegalInstruction, op.site, same, "its source size exceeds its copy size"});
      const ScatteredAccess load{{op.site, AccessKind::Load, from.space, size, Size}, Completion::Group};
      const auto read = [&](unsigned lane, const std::byte* bytes) {
        size == Size ? std::memcpy(&pieces[lane], bytes, Size) : std::memcpy(&pieces[lane], bytes, size);
      };
      if (size != 0 && !load.make(warp, same, sources.data(), read)) return false;
    }
    const ScatteredAccess store{{op.site, AccessKind::Store, to.space, Size, Size}, Completion::Group};
    const bool goesOn = store.make(warp, warp.active, addressesIn(warp, to).data(),
                                   [&](unsigned lane, std::byte* bytes) { std::memcpy(bytes, &pieces[lane], Size); });
    for (const Gap& gap : takeGaps(warp))
      warp.undefined->deposit(*op.site, gap.lane, addressIn(warp, to, gap.lane) + gap.at, gap.value);
    return goesOn;
  }
};

void decodeCopy(Decoder& d) {
  const size_t operands = d.operandCount() - (d.site().mnemonic().has("L2::cache_hint") ? 1 : 0);
  d.takeCacheHints();
  const AddressOperand to = d.address(d.operand(0), d.takeSpace(0));
  const AddressOperand from = d.address(d.operand(1), d.takeSpace(1));
  const uint64_t size = d.integer(2);
  Slot sourceBytes = d.constant(size, Width::Word);
  Slot ignores = d.constant(0, Width::Predicate);
  if (operands > 3) {
    const ptx::Operand& extra = d.operand(3);
    const bool isPredicate =
        extra.is(ptx::Operand::Kind::Register) && d.routine().code.registerTypes[extra.index] == Type::Pred;
    (isPredicate ? ignores : sourceBytes) = d.source(extra, isPredicate ? Type::Pred : Type::U32);
  }
  switch (size) {
    case 4: return emitDetailed(d, Copy<4>{to, from, sourceBytes, ignores});
    case 8: return emitDetailed(d, Copy<8>{to, from, sourceBytes, ignores});
    case 16: return emitDetailed(d, Copy<16>{to, from, sourceBytes, ignores});
    default: Decoder::unsupported("its size is not 4, 8 or 16");
  }
}

/// `st.async`, and with a combination `red.async`.
struct RemoteStore {
  AddressOperand to;
  AddressOperand mbarrier;
  std::vector<Slot> values;
  uint32_t elementBytes;
  std::optional<Combination> combination;

  void follow(const Site& site, Warp& warp, unsigned lane) const {
    uint64_t address = addressIn(warp, to, lane);
    for (const ptx::Operand& value : site.instruction->operands[1].members()) {
      warp.undefined->deposit(site, lane, address, warp.undefined->get(value, lane));
      address += elementBytes;
    }
  }

  bool run(const Op& op, Warp& warp) const {
    const auto size = static_cast<uint32_t>(elementBytes * values.size());
    for (const unsigned lane : LanesOf{warp.active}) {
      const uint64_t signal = addressIn(warp, mbarrier, lane);
      const ScatteredAccess store{
          {op.site, combination ? AccessKind::Reduction : AccessKind::Store, to.space, size, size},
          Completion::Mbarrier,
          static_cast<uint32_t>(signal)};
      const auto write = [&](std::byte* bytes) {
        for (const Slot slot : values) {
          const uint64_t value = elementBytes == 8 ? warp.lanes<uint64_t>(slot)[lane] : wordIn(warp, slot, lane);
          if (combination) {
            combination->apply(bytes, value, 0, false);
          } else {
            std::memcpy(bytes, &value, elementBytes);
          }
          bytes += elementBytes;
        }
      };
      if (!store.make(warp, lane, addressIn(warp, to, lane), write)) return false;
      if (warp.holdsUndefined) follow(*op.site, warp, lane);
      announce(warp, *op.site, Event::MbarrierRelease, laneBit(lane), static_cast<uint32_t>(signal));
      if (!completeTransaction(warp, *op.site, lane, signal, size)) return false;
    }
    return true;
  }
};

void decodeRemoteStore(Decoder& d) {
  if (!d.take("mbarrier::complete_tx::bytes")) Decoder::unsupported("it has neither an mbarrier nor .release");
  d.takeOrdering();
  d.elements(1, d.takeVectorSize());
  const ptx::Space space = d.takeSpace();
  if (ptx::bitsOf(d.type()) < 32) Decoder::unsupported("its type is not modelled");
  std::vector<Slot> values = sourcesOf(d, d.operand(1), d.type());
  if (d.type() == Type::B128) values.push_back(values[0].highHalf());
  emitDetailed(
      d, RemoteStore{d.address(d.operand(0), space), d.address(d.operand(2), space), std::move(values),
                     std::min(ptx::bytesOf(d.type()), 8U),
                     d.opcode() == Opcode::RedAsync ? std::optional(takeCombination(d, d.type())) : std::nullopt});
}

}  // namespace

void emitGroupEvent(Decoder& d, Event event, uint64_t pending) {
  if (d.site().synchronisation == 0) return;
  Op& op = d.emit([](const Op& self, Warp& warp) {
    announce(warp, *self.site, static_cast<Event>(self.flags), warp.active, static_cast<unsigned>(self.immediate));
    return self.next();
  });
  op.flags = static_cast<uint64_t>(event);
  op.immediate = static_cast<int64_t>(pending);
}

void decodeAsync(Decoder& d) {
  switch (d.opcode()) {
    case Opcode::ClcTryCancel: return decodeTryCancel(d);
    case Opcode::CpAsync: return decodeCopy(d);
    case Opcode::CpAsyncMbarrierArrive: return decodeMbarrier(d);
    case Opcode::StAsync:
    case Opcode::RedAsync: return decodeRemoteStore(d);
    case Opcode::CpAsyncCommitGroup:
    case Opcode::CpAsyncBulkCommitGroup: return emitGroupEvent(d, Event::AsyncCommit);
    case Opcode::CpAsyncBulkWaitGroup: d.take("read"); [[fallthrough]];
    case Opcode::CpAsyncWaitGroup: return emitGroupEvent(d, Event::AsyncWait, d.integer(0));
    case Opcode::CpAsyncWaitAll: emitGroupEvent(d, Event::AsyncCommit); return emitGroupEvent(d, Event::AsyncWait);
    case Opcode::TensormapCpFenceproxy:
    case Opcode::TensormapReplace: return decodeTensorMapUpdate(d);
    default: return decodeBulkCopy(d);
  }
}

}  // namespace cudaemu::emulator
