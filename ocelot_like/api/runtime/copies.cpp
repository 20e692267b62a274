// Copies and memsets.

#include "ocelot_like/device/copies.h"

#include <algorithm>

#include "ocelot_like/api/runtime/undeclared.h"
#include "ocelot_like/device/state.h"
#include "ocelot_like/device/stream.h"

using namespace cudaemu::device;
using namespace cudaemu::api;

namespace {

CopyWork preparePeerCopy(void* to, int toDevice, const void* from, int fromDevice, size_t count) {
  requireDevice(toDevice);
  requireDevice(fromDevice);
  return prepareCopy({to}, {from}, {count}, cudaMemcpyDeviceToDevice);
}

CopyWork preparePeerCopy(const cudaMemcpy3DPeerParms& p) {
  requireDevice(p.dstDevice);
  requireDevice(p.srcDevice);
  return prepareCopy({p.srcArray, p.srcPos, p.srcPtr, p.dstArray, p.dstPos, p.dstPtr, p.extent, cudaMemcpyDefault});
}

FillWork prepareBytes(const CopySide& to, const cudaemu::emulator::Box& box, int value) {
  return prepareFill(to, box, static_cast<uint8_t>(value));
}

FillWork prepareVolume(const cudaPitchedPtr& to, cudaExtent extent, int value) {
  require(extent.height <= to.ysize || extent.depth * extent.height <= 1);
  return prepareBytes({to.ptr, to.pitch, to.pitch * to.ysize}, {extent.width, extent.height, extent.depth}, value);
}

CopyWork prepareBatchCopy(const cudaMemcpy3DBatchOp& operation) {
  cudaMemcpy3DParms parameters{};
  parameters.extent = operation.extent;
  parameters.kind = cudaMemcpyDefault;
  size_t elementBytes = 1;
  for (const cudaMemcpy3DOperand* side : {&operation.src, &operation.dst}) {
    if (side->type == cudaMemcpyOperandTypeArray) elementBytes = find<ArrayStorage>(side->op.array.array)->elementBytes;
  }
  const auto convert = [&](const cudaMemcpy3DOperand& side, cudaArray_t& array, cudaPos& position,
                           cudaPitchedPtr& pointer) {
    if (side.type == cudaMemcpyOperandTypeArray) {
      array = side.op.array.array;
      position = {side.op.array.offset.x, side.op.array.offset.y, side.op.array.offset.z};
    } else {
      const size_t pitch = std::max(side.op.ptr.rowLength, operation.extent.width) * elementBytes;
      pointer = {side.op.ptr.ptr, pitch, pitch, std::max(side.op.ptr.layerHeight, operation.extent.height)};
    }
  };
  convert(operation.src, parameters.srcArray, parameters.srcPos, parameters.srcPtr);
  convert(operation.dst, parameters.dstArray, parameters.dstPos, parameters.dstPtr);
  return prepareCopy(parameters);
}

struct BatchCopy {
  CopyWork work;
  cudaMemcpySrcAccessOrder order;
};

/// Copies nothing unless all of the batch is valid.
void performBatch(size_t count, size_t* failed, cudaStream_t stream, const std::function<BatchCopy(size_t)>& prepare) {
  std::vector<BatchCopy> batch;
  bool waits = false;  // `perform` reads a pageable source during the call.
  for (size_t n = 0; n < count; ++n) {
    setIfAsked(failed, n);
    auto [work, order] = prepare(n);
    require(order >= cudaMemcpySrcAccessOrderStream && order <= cudaMemcpySrcAccessOrderAny);
    waits = waits || (order == cudaMemcpySrcAccessOrderDuringApiCall && work.from.allocation != nullptr);
    batch.push_back({std::move(work), order});
  }
  setIfAsked(failed, SIZE_MAX);
  const auto queue = Stream::of(stream);
  require(count != 0 && queue->kind != Stream::Kind::Legacy);
  require(!queue->capture, cudaErrorStreamCaptureUnsupported, "a batch cannot be captured");
  for (auto& [work, order] : batch) {
    order == cudaMemcpySrcAccessOrderDuringApiCall ? perform(std::move(work), stream)
                                                   : performInStreamOrder(std::move(work), stream);
  }
  if (waits) waitFor(queue->last());
}

}  // namespace

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return call([&] { perform(prepareCopy({dst}, {src}, {count}, kind), kSynchronous); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] { perform(prepareCopy({dst}, {src}, {count}, kind), stream); });
}

cudaError_t cudaMemcpy2D(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return call([&] { perform(prepareCopy({dst, dpitch}, {src, spitch}, {width, height}, kind), kSynchronous); });
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] { perform(prepareCopy({dst, dpitch}, {src, spitch}, {width, height}, kind), stream); });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* p) {
  return call([&] { perform(prepareCopy(at(p)), kSynchronous); });
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* p, cudaStream_t stream) {
  return call([&] { perform(prepareCopy(at(p)), stream); });
}

cudaError_t cudaMemcpyPeer(void* dst, int dstDevice, const void* src, int srcDevice, size_t count) {
  return call([&] {
    performAcross(preparePeerCopy(dst, dstDevice, src, srcDevice, count), Context::primary(dstDevice),
                  Context::primary(srcDevice));
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice, size_t count,
                                cudaStream_t stream) {
  return call([&] { performAcross(preparePeerCopy(dst, dstDevice, src, srcDevice, count), stream); });
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* p) {
  return call([&] {
    performAcross(preparePeerCopy(at(p)), Context::primary(at(p).dstDevice), Context::primary(at(p).srcDevice));
  });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* p, cudaStream_t stream) {
  return call([&] { performAcross(preparePeerCopy(at(p)), stream); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* src, size_t count, size_t offset, cudaMemcpyKind kind) {
  return call([&] { perform(prepareCopyToSymbol(symbol, src, count, offset, kind), kSynchronous); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* src, size_t count, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] { perform(prepareCopyToSymbol(symbol, src, count, offset, kind), stream); });
}

cudaError_t cudaMemcpyFromSymbol(void* dst, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  return call([&] { perform(prepareCopyFromSymbol(dst, symbol, count, offset, kind), kSynchronous); });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* dst, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return call([&] { perform(prepareCopyFromSymbol(dst, symbol, count, offset, kind), stream); });
}

// Apart from the order of reading the source, the attributes of a batch are hints.
cudaError_t cudaMemcpyBatchAsync_v1(void* const* to, const void* const* from, const size_t* sizes, size_t count,
                                    cudaMemcpyAttributes* attributes, size_t* starts, size_t attributeCount,
                                    size_t* failed, cudaStream_t stream) {
  return call(
      [&] {
        require(to != nullptr && from != nullptr && sizes != nullptr);
        const auto firsts = listOf(starts, attributeCount);
        require(attributes != nullptr && !firsts.empty() && firsts[0] == 0 && firsts.back() < count &&
                std::ranges::adjacent_find(firsts, std::greater_equal()) == firsts.end());
        performBatch(count, failed, stream, [&](size_t n) -> BatchCopy {
          return {prepareCopy({to[n]}, {from[n]}, {sizes[n]}, cudaMemcpyDefault),
                  attributes[std::ranges::upper_bound(firsts, n) - firsts.begin() - 1].srcAccessOrder};
        });
      },
      "cudaMemcpyBatchAsync");
}

cudaError_t cudaMemcpyBatchAsync_v2(void* const* to, const void* const* from, const size_t* sizes, size_t count,
                                    cudaMemcpyAttributes* attributes, size_t* starts, size_t attributeCount,
                                    cudaStream_t stream) {
  return cudaMemcpyBatchAsync_v1(to, from, sizes, count, attributes, starts, attributeCount, nullptr, stream);
}

cudaError_t cudaMemcpy3DBatchAsync_v1(size_t count, cudaMemcpy3DBatchOp* operations, size_t* failed,
                                      unsigned long long flags, cudaStream_t stream) {
  return call(
      [&] {
        require(flags == 0 && operations != nullptr);
        performBatch(count, failed, stream, [&](size_t n) -> BatchCopy {
          return {prepareBatchCopy(operations[n]), operations[n].srcAccessOrder};
        });
      },
      "cudaMemcpy3DBatchAsync");
}

cudaError_t cudaMemcpy3DBatchAsync_v2(size_t count, cudaMemcpy3DBatchOp* operations, unsigned long long flags,
                                      cudaStream_t stream) {
  return cudaMemcpy3DBatchAsync_v1(count, operations, nullptr, flags, stream);
}

cudaError_t cudaMemcpyWithAttributesAsync(void* to, const void* from, size_t size, cudaMemcpyAttributes* attributes,
                                          cudaStream_t stream) {
  size_t start = 0;
  return call([&] { check(cudaMemcpyBatchAsync_v2(&to, &from, &size, 1, attributes, &start, 1, stream)); });
}

cudaError_t cudaMemcpy3DWithAttributesAsync(cudaMemcpy3DBatchOp* operation, unsigned long long flags,
                                            cudaStream_t stream) {
  return call([&] { check(cudaMemcpy3DBatchAsync_v2(1, operation, flags, stream)); });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return call([&] { perform(prepareBytes({devPtr}, {count}, value), kSynchronous); });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return call([&] { perform(prepareBytes({devPtr}, {count}, value), stream); });
}

cudaError_t cudaMemset2D(void* devPtr, size_t pitch, int value, size_t width, size_t height) {
  return call([&] { perform(prepareBytes({devPtr, pitch}, {width, height}, value), kSynchronous); });
}

cudaError_t cudaMemset2DAsync(void* devPtr, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return call([&] { perform(prepareBytes({devPtr, pitch}, {width, height}, value), stream); });
}

cudaError_t cudaMemset3D(cudaPitchedPtr pitchedDevPtr, int value, cudaExtent extent) {
  return call([&] { perform(prepareVolume(pitchedDevPtr, extent, value), kSynchronous); });
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr pitchedDevPtr, int value, cudaExtent extent, cudaStream_t stream) {
  return call([&] { perform(prepareVolume(pitchedDevPtr, extent, value), stream); });
}
