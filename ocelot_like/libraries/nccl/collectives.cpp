// NCCL's collectives, sends and receives. Its enumerations are passed as `int`, and its communicators as pointers.

#include <cstring>

#include "ocelot_like/libraries/nccl/group.h"

namespace cudaemu::nccl {
namespace {

using device::at;
using device::require;

/// By `ncclRedOp_t`. The API's lock guards it.
std::map<int, Scalar>& scalars() {
  static auto& all = *new std::map<int, Scalar>;
  return all;
}

/// The default stream is that of the rank's device, whichever is current.
std::shared_ptr<device::Stream> streamOf(cudaStream_t handle, const Rank& rank) {
  return handle == nullptr || handle == cudaStreamLegacy ? device::share(rank.context.legacyStream())
                                                         : device::Stream::of(handle);
}

/// In place, the smaller buffer is the rank's own part of the larger one. NCCL reads and writes piece by piece, so any
/// other overlap corrupts the data.
void reportOverlap(const Transfer& transfer) {
  const Request& request = transfer.request;
  const Pattern& pattern = request.pattern();
  const Rank& rank = *transfer.rank;
  if (request.isPointToPoint() || ((pattern.onlyRootSends || pattern.onlyRootReceives) && rank.number != request.root))
    return;
  const auto part = static_cast<int64_t>(request.partBytes());
  const bool receivesByRank = pattern.arrival == Pattern::Arrival::ByRank;
  const auto shift = reinterpret_cast<int64_t>(transfer.source) - reinterpret_cast<int64_t>(transfer.target);
  if (shift >= part * (receivesByRank ? rank.size : 1) || -shift >= part * (pattern.sendsByRank ? rank.size : 1))
    return;
  const int direction = int{receivesByRank} - int{pattern.sendsByRank};
  if (shift == direction * part * rank.number) return;
  constexpr std::array kInPlace{"recvbuff = sendbuff + rank * count", "sendbuff = recvbuff",
                                "sendbuff = recvbuff + rank * count"};
  device::reportMisuse({.what = "is given buffers that overlap",
                        .note = "On GPUs that may corrupt the data.",
                        .hint = std::string("to work in place, pass ") + kInPlace.data()[direction + 1]});
}

/// For a send or a receive, `request.root` is the peer.
Transfer transferOf(Request request, const void* source, void* target, void* comm, cudaStream_t stream) {
  const std::shared_ptr<Rank> rank = rankOf(comm);
  require(request.root >= 0 && request.root < rank->size, cudaErrorInvalidValue, "the communicator has no such rank");
  require(request.type >= 0 && request.type < kTypes && request.reduction >= 0 && request.count < uint64_t{1} << 40);
  Transfer made{callOfAll(rank, request), source, target, streamOf(stream, *rank)};
  require(&made.stream->context == &rank->context, cudaErrorInvalidResourceHandle,
          "the stream and the communicator belong to different devices");
  if (request.reduction >= kFirstCustom) {
    require(scalars().contains(request.reduction), cudaErrorInvalidValue, "there is no such reduction");
    made.scalar = scalars().at(request.reduction);
    require(made.scalar.type == request.type, cudaErrorInvalidValue, "the reduction was made for another type");
    made.request.reduction = kFirstCustom;
  }
  if (request.isPointToPoint()) made.peers = {request.root};
  if (request.verb == Verb::Send) made.request.root = rank->number;
  reportOverlap(made);
  return made;
}

int transfer(Request request, const void* source, void* target, void* comm, cudaStream_t stream,
             const char* name = __builtin_FUNCTION()) {
  const auto body = [&] {
    try {
      addToGroup(transferOf(request, source, target, comm, stream));
    } catch (const device::Failure& failure) {
      spoilGroup(failure);
      throw;
    }
  };
  return call(body, name);
}

}  // namespace

CUDAEMU_EXPORT int ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, int datatype, int op, void* comm,
                                 cudaStream_t stream) {
  return transfer({Verb::AllReduce, count, datatype, op}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclReduce(const void* sendbuff, void* recvbuff, size_t count, int datatype, int op, int root,
                              void* comm, cudaStream_t stream) {
  return transfer({Verb::Reduce, count, datatype, op, root}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount, int datatype, int op,
                                     void* comm, cudaStream_t stream) {
  return transfer({Verb::ReduceScatter, recvcount, datatype, op}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, int datatype, int root, void* comm,
                                 cudaStream_t stream) {
  return transfer({Verb::Broadcast, count, datatype, kSum, root}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclBcast(void* buff, size_t count, int datatype, int root, void* comm, cudaStream_t stream) {
  return transfer({Verb::Broadcast, count, datatype, kSum, root}, buff, buff, comm, stream);
}

CUDAEMU_EXPORT int ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, int datatype, void* comm,
                                 cudaStream_t stream) {
  return transfer({Verb::AllGather, sendcount, datatype}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclGather(const void* sendbuff, void* recvbuff, size_t count, int datatype, int root, void* comm,
                              cudaStream_t stream) {
  return transfer({Verb::Gather, count, datatype, kSum, root}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclScatter(const void* sendbuff, void* recvbuff, size_t count, int datatype, int root, void* comm,
                               cudaStream_t stream) {
  return transfer({Verb::Scatter, count, datatype, kSum, root}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count, int datatype, void* comm,
                                cudaStream_t stream) {
  return transfer({Verb::AlltoAll, count, datatype}, sendbuff, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclSend(const void* sendbuff, size_t count, int datatype, int peer, void* comm,
                            cudaStream_t stream) {
  return transfer({Verb::Send, count, datatype, kSum, peer}, sendbuff, nullptr, comm, stream);
}

CUDAEMU_EXPORT int ncclRecv(void* recvbuff, size_t count, int datatype, int peer, void* comm, cudaStream_t stream) {
  return transfer({Verb::Recv, count, datatype, kSum, peer}, nullptr, recvbuff, comm, stream);
}

CUDAEMU_EXPORT int ncclRedOpCreatePreMulSum(int* op, void* scalar, int datatype, int residence, void* comm) {
  return call([&] {
    rankOf(comm);
    require(scalar != nullptr && datatype >= 0 && datatype < kTypes);
    Scalar factor{.type = datatype, .onDevice = residence == 0 ? scalar : nullptr};
    if (residence != 0) std::memcpy(factor.bytes.data(), scalar, Request{Verb::AllReduce, 1, datatype}.partBytes());
    scalars()[at(op) = scalars().empty() ? kFirstCustom : scalars().rbegin()->first + 1] = factor;
  });
}

CUDAEMU_EXPORT int ncclRedOpDestroy(int op, void* comm) {
  return call([&] { rankOf(comm), require(scalars().erase(op) != 0); });
}

CUDAEMU_EXPORT int ncclGroupStart() { return call(startGroup); }
CUDAEMU_EXPORT int ncclGroupEnd() { return call(endGroup); }

}  // namespace cudaemu::nccl
