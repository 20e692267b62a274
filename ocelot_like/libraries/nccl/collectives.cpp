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

/// For a send or a receive, `request.root` is the peer.
int transfer(Request request, const void* source, void* target, void* comm, cudaStream_t stream,
             const char* name = __builtin_FUNCTION()) {
  const auto body = [&] {
    const std::shared_ptr<Rank> rank = rankOf(comm);
    require(request.root >= 0 && request.root < rank->size, cudaErrorInvalidValue, "the communicator has no such rank");
    require(request.type >= 0 && request.type < kTypes && request.reduction >= 0 && request.count < uint64_t{1} << 40);
    Transfer made{callOfAll(rank, request), source, target, streamOf(stream, *rank)};
    require(&made.stream->context == &rank->context, cudaErrorInvalidResourceHandle,
            "the stream and the communicator belong to different devices");
    if (request.reduction >= kFirstCustom) {
      require(scalars().contains(request.reduction), cudaErrorInvalidValue, "there is no such reduction");
      made.scalar = scalars().at(request.reduction);
      made.request.reduction = kFirstCustom;
    }
    if (request.isPointToPoint()) made.peers = {request.root};
    if (request.verb == Verb::Send) made.request.root = rank->number;
    addToGroup(std::move(made));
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
    Scalar factor{.onDevice = residence == 0 ? scalar : nullptr};
    if (residence != 0) std::memcpy(factor.bytes.data(), scalar, Request{Verb::AllReduce, 1, datatype}.partBytes());
    scalars()[at(op) = scalars().empty() ? kFirstCustom : scalars().rbegin()->first + 1] = factor;
  });
}

CUDAEMU_EXPORT int ncclRedOpDestroy(int op, void* /*comm*/) {
  return call([&] { require(scalars().erase(op) != 0); });
}

CUDAEMU_EXPORT int ncclGroupStart() { return call(startGroup); }
CUDAEMU_EXPORT int ncclGroupEnd() { return call(endGroup); }

}  // namespace cudaemu::nccl
