#pragma once

#include <optional>

#include "ocelot_like/device/work.h"

// Copies and memsets: their validation, with findings, and how far each synchronises the host.

namespace cudaemu::device {

/// What a copy needs to know of a CUDA array, whose elements lie row by row in device memory.
struct ArrayStorage : Object {
  cudaPitchedPtr memory{};  ///< `xsize` is the bytes of a row, and `ysize` the rows of a slice.
  size_t elementBytes = 1;
};

/// One side of a copy or memset, as the program gave it.
struct CopySide {
  const void* pointer;
  uint64_t rowPitch = 0;
  uint64_t slicePitch = 0;
};

/// The stream of an asynchronous call, or nothing for a synchronous one.
using Asynchrony = std::optional<cudaStream_t>;
inline constexpr Asynchrony kSynchronous = std::nullopt;

/// Fails, with a finding, unless the box lies in one allocation, or in pageable memory if `mayBePageable`.
/// `role` is "destination", "source" or an argument's name.
emulator::Strided locate(const CopySide& given, const emulator::Box& box, const char* role, bool writes,
                         bool mayBePageable);

// For the calls that have the device on one side. Each gives `kind`, or fails with a finding if that says otherwise.
cudaMemcpyKind towardDevice(cudaMemcpyKind kind);
cudaMemcpyKind outOfDevice(cudaMemcpyKind kind);

CopyWork prepareCopy(const CopySide& to, const CopySide& from, const emulator::Box& box, cudaMemcpyKind kind);
CopyWork prepareCopy(const cudaMemcpy3DParms& parameters);
CopyWork prepareCopyToSymbol(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind);
CopyWork prepareCopyFromSymbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind);
/// The box's width is in bytes.
FillWork prepareFill(const CopySide& to, const emulator::Box& box, uint32_t value, unsigned elementSize = 1);

void perform(CopyWork work, Asynchrony asynchrony);
/// A synchronous peer copy, which follows all earlier work of its devices and precedes all later.
void performAcross(CopyWork work, Context& to, Context& from);
/// An asynchronous peer copy, which cannot be captured.
void performAcross(CopyWork work, cudaStream_t stream);
/// Unlike an asynchronous copy, it uses pageable memory only when its turn comes.
void performInStreamOrder(CopyWork work, cudaStream_t stream);
void perform(const FillWork& work, Asynchrony asynchrony);

}  // namespace cudaemu::device
